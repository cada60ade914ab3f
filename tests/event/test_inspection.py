import signal
import time

from reactor import event as e


def test_events_are_listed_counted_and_activated(loop):
    base, calls, (near, _) = e.event_base_new(loop), [], e.evutil_socketpair()

    def note(fd, what, arg):
        calls.append((fd, what))

    reader, hangup = e.event_new(base, near, e.EV_READ, note), e.evsignal_new(base, signal.SIGHUP, note)
    user, listed = e.evuser_new(base, note), []
    e.event_add(reader, 60)
    e.event_add(hangup)
    assert 59 < e.event_get_deadline(reader) - time.monotonic() <= 60 and e.event_get_deadline(hangup) is None
    assert e.event_base_foreach_event(base, lambda _, ev, found: found.append(ev), listed) == 0
    assert set(listed) == {reader, hangup} and e.event_base_foreach_event(base, lambda *_: 7) == 7
    e.event_base_active_by_fd(base, near, e.EV_READ | e.EV_WRITE)
    e.event_base_active_by_signal(base, signal.SIGHUP)
    e.evuser_trigger(user)
    assert e.event_base_get_num_events(base, e.EVENT_BASE_COUNT_ACTIVE) == 3
    e.event_base_loop(base, e.EVLOOP_NONBLOCK)
    assert calls == [(near, e.EV_READ), (signal.SIGHUP, e.EV_SIGNAL), (-1, 0)]
    assert e.event_base_get_num_events(base, e.EVENT_BASE_COUNT_ADDED) == 1
