cimport cython
from reactor._core.watcher cimport Watcher

cdef _row(Watcher watcher)
@cython.locals(watcher=Watcher)
cpdef list describe(list watchers)
