"""Makes system calls of this process fail, through a real seccomp filter."""

import ctypes
import ctypes.util
import errno

from tests.helpers import load_or_skip

_ALLOW, _ERRNO, _EQUAL = 0x7FFF0000, 0x00050000, 4


class _Comparison(ctypes.Structure):
    _fields_ = [
        ("index", ctypes.c_uint),
        ("op", ctypes.c_int),
        ("a", ctypes.c_uint64),
        ("b", ctypes.c_uint64),
    ]


def refuse(*calls, first_argument=None, code=errno.EPERM):
    library = load_or_skip("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(_ALLOW))
    only_if = _Comparison(0, _EQUAL, first_argument or 0, 0)
    for call in calls:
        number = library.seccomp_syscall_resolve_name(call.encode())
        count = int(first_argument is not None)
        assert (
            library.seccomp_rule_add_array(context, _ERRNO | code, number, count, ctypes.byref(only_if)) == 0
        )
    assert library.seccomp_load(context) == 0
