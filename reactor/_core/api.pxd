from libc.stdint cimport int64_t
cimport cython
from reactor._core.accessors cimport (
    current_run, is_closed, is_halted, is_inherited, is_usable, may_go_on, runs_elsewhere,
    bind_in_background, call_after_callback, clear_deadline, deadline_of, fd_of, forget_child, has_deadline,
    has_events, interest_of, is_active, is_only_watcher, is_queued, is_registered, keeps_alive,
    loop_of, period_of, priority_of, set_deadline, set_period, set_priority, signo_of,
    status_of, stop_by_flag, time_of, unqueue, vouch_for,
)
from reactor._core.children.reaper cimport ChildWatcher, checked_pid
from reactor._core.io.poller cimport FdWatcher
from reactor._core.io.watcher cimport descriptor_of
from reactor._core.loop cimport Loop
from reactor._core.meter cimport Meter
from reactor._core.native cimport (
    EPOLLERR, EPOLLET, EPOLLHUP, EPOLLIN, EPOLLOUT, EPOLLRDHUP, MILLISECOND, NEVER, SECOND,
    flag, is_open, later, nanoseconds, whole_nanoseconds,
)
from reactor._core.run cimport Run
from reactor._core.signals.source cimport SignalWatcher
from reactor._core.timers.clock cimport Alarm
from reactor._core.watcher cimport Prepare, Watcher, checked_callback

# For this module's own use.
from reactor._core.io.poller cimport poller_of as _poller_of
from reactor._core.signals.source cimport signals_of as _signals_of
from reactor._core.state cimport checked_loop as _checked_loop
from reactor._core.timers.clock cimport clocks_of as _clocks_of

cpdef bint serve(Loop loop, Run run) except -1
cpdef Loop loop_for(loop, signals)
cpdef check(Loop loop)
cpdef check_process(Loop loop)
cpdef bint must_wait(Loop loop) except -1
cpdef bint hand_to_loop(Loop loop, call) except -1
cpdef check_thread(Loop loop)
cpdef leave_loop(Watcher timer)
cpdef changed(Loop loop)
cpdef int64_t now(Loop loop) except? -1
cpdef bint is_time_virtual(Loop loop) except -1
cpdef prepare_priority(Loop loop, int priority)
cpdef list watchers(Loop loop)
cpdef list watchers_of(Loop loop, int fd)
cpdef int64_t next_due(Loop loop, type kind) except? -1
cpdef bint owned_elsewhere(Loop loop, int signo) except -1
@cython.locals(watcher=Watcher)
cpdef hide(helper)
cpdef call_at_rest(Prepare preparer, call)
cpdef note_job(Loop loop, job, function)
@cython.locals(watcher=SignalWatcher)
cpdef deliver(Loop loop, info)
@cython.locals(watcher=Watcher)
cpdef list visible_watchers(Loop loop)
cpdef meter_of(Loop loop)
cpdef set_meter(Loop loop, Meter meter)
cpdef double busy_time(Loop loop) except? -1
cpdef tuple callback_in_progress(Loop loop)
cpdef list held_signals(Loop loop)
