cimport cython
from reactor._core cimport native as c
from reactor._core.ready cimport Entry, ReadyQueue

cdef class LoopState:
    cdef ReadyQueue _ready
    cdef Py_ssize_t _keeping_alive
    cdef int _depth
    cdef unsigned long _thread
    cdef bint _open, _hosted
    cdef unsigned *_forks
    cdef unsigned _forks_at_open

    cdef bint _inherited(self) noexcept
    cdef _check_process(self)
    cdef _check(self)
    cdef _changed(self)
    cdef _update_host(self)

cdef class Watcher(Entry):
    cdef LoopState _loop
    cdef object _callback, _name
    cdef object __weakref__

    cdef _setup(self, LoopState loop, callback)
    cdef _bind(self, LoopState loop)
    cdef _check(self)
    cdef void _activate(self) noexcept
    cdef _deactivate(self)
    cdef _stop(self)
    cdef _detach(self)
    cdef str _subject(self)
    cdef str _label(self)
    cdef _due(self)

@cython.final
cdef class Call(Watcher):
    cdef tuple _arguments

cdef checked_callback(callback)
