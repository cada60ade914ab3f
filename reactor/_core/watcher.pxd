cimport cython
from reactor._core cimport native as c
from reactor._core.ready cimport Entry
from reactor._core.state cimport LoopState, checked_loop

cdef class Watcher(Entry):
    cdef LoopState _loop
    cdef object _callback, _name
    cdef object __weakref__

    cdef _setup(self, loop, callback)
    cdef _bind(self, LoopState loop)
    @cython.final
    cdef _check(self)
    @cython.final
    cdef inline int _activate(self) except -1
    @cython.final
    cdef int _deactivate(self) except -1
    @cython.final
    cdef int _queue(self) except -1
    @cython.final
    cdef _queue_first(self)
    @cython.final
    cdef int _queue_later(self) except -1
    @cython.final
    @cython.locals(earlier=Watcher)
    cdef bint _call_after_callback(self) except -1
    cdef _after_callback(self)
    cdef _stop(self)
    cdef _detach(self)
    cdef str _subject(self)
    cdef str _label(self)
    cdef str _outlook(self)
    cdef _due(self)

@cython.final
cdef class Call(Watcher):
    cdef tuple _arguments

cdef class Prepare(Watcher):
    cdef object _at_rest

    cdef _watch(self)

cdef inline Watcher afterwards_of(LoopState loop):
    return <Watcher>loop._afterwards

cpdef checked_callback(callback, str name=*)
@cython.locals(flags=long)
cdef bint _is_async(callback) except -1
