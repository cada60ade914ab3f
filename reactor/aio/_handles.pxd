cimport cython
from reactor._core cimport api
from reactor._core.api cimport Alarm, FdWatcher, Loop, Prepare, Run
from reactor.aio._context cimport copy_context_if_used, enter_context, exit_context, hide_from_collector, new_context, show_to_collector

cdef extern from *:
    """
    static inline int rx_is_unshared(PyObject *object)
    {
        PyObject **weak_references = (PyObject **)((char *)object + Py_TYPE(object)->tp_weaklistoffset);
        return Py_REFCNT(object) == 1 && !*weak_references;
    }
    """
    bint is_unshared "rx_is_unshared"(object handle)

cdef int _MOST_SPARES
cdef double _MOST_ROUNDING

cdef class Handle

cdef class Owner:
    cdef Loop _engine
    cdef Run _own_run
    cdef Prepare _resumer
    cdef bint _debugging, _hides_handles
    cdef list _parked
    cdef Handle _spare
    cdef double _reached

    @cython.final
    cdef double _time(self) except? -1
    @cython.final
    cdef inline bint _may_call(self) except -1
    @cython.final
    cdef _park(self, entry)

cdef class Handle(Alarm):
    cdef Owner _owner
    cdef tuple _arguments
    cdef Handle _next_spare
    cdef int _spares_below
    cdef bint _is_hidden_from_collector
    cdef object _context, _stock

    @cython.final
    cdef int _prepare(self, Owner owner, callback, tuple arguments, context) except -1
    @cython.final
    cdef inline _call(self)
    @cython.final
    cdef inline int _recycle(self) except -1
    @cython.final
    cdef _hide_from_collector(self)
    @cython.final
    cdef inline _show_to_collector(self)
    cdef _as_stock(self)
    cpdef cancel(self)
    cpdef get_context(self)

@cython.final
cdef class TimerHandle(Handle):
    cdef double _deadline_given

@cython.final
cdef class Readiness(FdWatcher):
    cdef Handle _handle
    cdef object _file
    cdef int _number
    cdef unsigned _wanted
    cdef bint _is_parked

    cdef _register(self)
