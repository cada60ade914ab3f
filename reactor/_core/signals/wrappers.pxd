cimport cython
from reactor._core.atomic cimport atomically
from reactor._core.signals.claims cimport Claim
from reactor._core.signals.kernel cimport lagging

@cython.locals(claim=Claim)
cdef list _open_window(plain)
@cython.locals(claim=Claim)
cdef _close_window(list opened)
cdef Claim _claim_of(signo)
