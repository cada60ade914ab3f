# A face's way to the state of its loop and its watchers. These are inline, so they cost what the fields do. accessors.pyi documents them.
from libc.stdint cimport int64_t, uint32_t
from reactor._core cimport native as c
from reactor._core.children.reaper cimport ChildWatcher
from reactor._core.io.poller cimport FdWatcher, poller_of
from reactor._core.loop cimport Loop
from reactor._core.run cimport Run
from reactor._core.signals.source cimport SignalWatcher, signals_of
from reactor._core.timers.clock cimport Alarm
from reactor._core.watcher cimport Watcher

cdef inline Run current_run(Loop loop):
    return loop._innermost

cdef inline bint is_closed(Loop loop) except -1:
    return not loop._is_open

cdef inline bint is_inherited(Loop loop) except -1:
    return loop._forks[0] != loop._forks_at_open

cdef inline bint is_usable(Loop loop) except -1:
    return loop._is_open and loop._forks[0] == loop._forks_at_open

cdef inline bint runs_elsewhere(Loop loop) except -1:
    return loop._innermost is not None and loop._innermost._thread != c.thread_id()

cdef inline bint is_halted(Loop loop) except -1:
    return not is_usable(loop) or (loop._innermost is not None and (loop._innermost._stopped or loop._innermost._flag[0]))

cdef inline bint may_go_on(Loop loop) except -1:
    if loop._innermost is None or loop._innermost._finishing or loop._innermost._cut:
        return False
    return not is_halted(loop) and not loop._ready.has_deferred()

cdef inline Loop loop_of(Watcher watcher):
    return <Loop>watcher._loop

cdef inline bint is_active(Watcher watcher) except -1:
    return watcher._active != 0

cdef inline bint is_queued(Watcher watcher) except -1:
    return watcher._next is not None

cdef inline int unqueue(Watcher watcher) except -1:
    watcher._unqueue()

cdef inline bint call_after_callback(Watcher watcher) except -1:
    return watcher._call_after_callback()

cdef inline bint keeps_alive(Watcher watcher) except -1:
    return not watcher._background

cdef inline int bind_in_background(Watcher watcher, Loop loop) except -1:
    watcher._loop = loop
    watcher._background = True

cdef inline int priority_of(Watcher watcher) except? -1:
    return watcher._priority

cdef inline int set_priority(Watcher watcher, int priority) except -1:
    watcher._priority = priority

cdef inline int fd_of(FdWatcher watcher) except? -1:
    return watcher._fd

cdef inline uint32_t interest_of(FdWatcher watcher) except? 0xFFFFFFFFU:
    return watcher._interest

cdef inline bint has_events(FdWatcher watcher) except -1:
    return watcher._fired != 0

cdef inline bint is_registered(FdWatcher watcher) except -1:
    return poller_of(watcher._loop)._still_registered(watcher)

cdef inline int vouch_for(FdWatcher watcher) except -1:
    watcher._unverified = 0

cdef inline bint has_deadline(Alarm alarm) except -1:
    return alarm._in_heap != 0

cdef inline int64_t deadline_of(Alarm alarm) except? -1:
    return alarm._deadline

cdef inline int set_deadline(Alarm alarm, int64_t deadline) except -1:
    alarm._set_deadline(deadline)

cdef inline int clear_deadline(Alarm alarm) except -1:
    alarm._clear_deadline()

cdef inline int64_t period_of(Alarm alarm) except? -1:
    return alarm._period

cdef inline int set_period(Alarm alarm, int64_t period) except -1:
    alarm._period = period

cdef inline int64_t time_of(Alarm alarm) except? -1:
    return alarm._now()

cdef inline int signo_of(SignalWatcher watcher) except -1:
    return watcher._signo

cdef inline bint is_only_watcher(SignalWatcher watcher) except -1:
    return len(signals_of(watcher._loop).by_signal[watcher._signo]) == 1

cdef inline object status_of(ChildWatcher watcher):
    return watcher._process.status

cdef inline int forget_child(ChildWatcher watcher) except -1:
    watcher._process = None

cdef inline int stop_by_flag(Run run, c.flag *flag) except -1:
    run._flag = flag
