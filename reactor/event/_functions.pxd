cimport cython
from libc.stdint cimport int64_t
from reactor._core cimport api
from reactor._core.api cimport Run
from reactor.event._base cimport EventBase
from reactor.event._event cimport _EV_CLOSED, _EV_ET, _EV_IO, _EV_PERSIST, _EV_SIGNAL, _EV_TIMEOUT, Event, event_behind

cdef Event _assigned(Event ev)
cdef EventBase _checked(EventBase base)
@cython.locals(ev=Event)
cdef list _events_of(EventBase base)
cdef _fill(Event ev, EventBase base, fd, int events, callback, arg)

@cython.locals(ev=Event)
cpdef event_base_free(EventBase base)
cpdef int event_base_loop(EventBase base, int flags) except -2
cpdef int event_base_loopbreak(EventBase base) except -2
cpdef int event_base_loopcontinue(EventBase base) except -2
cpdef int event_base_got_exit(EventBase base) except -2
cpdef int event_base_got_break(EventBase base) except -2
cpdef int event_base_once(EventBase base, fd, int events, callback, arg=*, timeout=*) except -2
@cython.locals(ev=Event)
cpdef int event_base_priority_init(EventBase base, int npriorities) except -2
cpdef int event_base_get_npriorities(EventBase base) except -2
@cython.locals(ev=Event)
cpdef event_base_dump_events(EventBase base, output=*)
cpdef int event_reinit(EventBase base) except -2
@cython.locals(ev=Event)
cpdef Event event_new(EventBase base, fd, int events, callback, arg=*)
cpdef Event evtimer_new(EventBase base, callback, arg=*)
cpdef int event_assign(Event ev, EventBase base, fd, int events, callback, arg=*) except -2
cpdef int event_base_set(EventBase base, Event ev) except -2
cpdef event_free(Event ev)
cpdef int event_add(Event ev, timeout=*) except -2
cpdef int event_del(Event ev) except -2
cpdef int event_remove_timer(Event ev) except -2
cpdef event_active(Event ev, int res=*, int ncalls=*)
cpdef int event_pending(Event ev, int events) except -2
cpdef int event_priority_set(Event ev, int priority) except -2
cpdef int event_initialized(Event ev) except -2
cpdef int event_get_priority(Event ev) except -2
cpdef tuple event_get_assignment(Event ev)
@cython.locals(ev=Event)
cpdef event_base_foreach_event(EventBase base, function, arg=*)
@cython.locals(ev=Event)
cpdef event_base_get_num_events(EventBase base, int flags)
@cython.locals(ev=Event)
cpdef event_base_active_by_fd(EventBase base, fd, int events)
@cython.locals(ev=Event)
cpdef event_base_active_by_signal(EventBase base, int signo)
cpdef event_get_deadline(Event ev)
