# Compiled, so that no KeyboardInterrupt can come between opening a window and closing it.
cimport cython
from reactor._core.signals.claims cimport Claim

@cython.locals(claim=Claim)
cdef list _open_window(plain)
@cython.locals(claim=Claim)
cdef _close_window(list opened)
