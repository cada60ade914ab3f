"""What _structs.pxd takes from uloop.h, for mypy. There is no such module at run time."""

C_READ: int
C_WRITE: int
C_EDGE_TRIGGER: int
C_BLOCKING: int
C_EVENT_BUFFERED: int
C_ERROR_CB: int
