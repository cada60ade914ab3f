"""The enumeration of _event.pxd, for mypy. There is no such module at run time."""

_EV_TIMEOUT: int
_EV_READ: int
_EV_WRITE: int
_EV_SIGNAL: int
_EV_PERSIST: int
_EV_ET: int
_EV_CLOSED: int
_EV_IO: int
