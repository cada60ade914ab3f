cimport cython
from reactor._core.watcher cimport Watcher

cpdef row_of(Watcher watcher)
@cython.locals(watcher=Watcher)
cpdef list describe(list watchers)
