"""The enumerations of stream.pxd, for mypy. There is no such module at run time."""

_CLOSED: int
_OPEN: int
_CLOSING: int
_LINGERING: int
_FLOWING: int
_END_ARRIVED: int
_END_TOLD: int
_TAKING: int
_CONGESTED: int
_ENDING: int
_ENDED: int
_BROKEN: int
