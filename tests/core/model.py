"""The guide's rules for one turn, in a few lists. It says which callbacks may come next."""

import itertools

NEVER = 8e9


class Model:
    def __init__(self):
        self.order = itertools.count()
        self.active = set()
        self.priority = {}
        self.queued = {}  # Name to rank, lowest first. The kernel orders descriptors, so they share one.
        self.deferred = []
        self.deadlines = {}
        self.repeating = set()
        self.fd_of = {}
        self.readable = set()
        self.on_edge = set()
        self.edges = set()
        self.signal_pending = False
        self.signal_backlog = 0

    def start_timer(self, name, deadline, repeats):
        self.stop(name)
        self.active.add(name)
        self.deadlines[name] = deadline, next(self.order)
        if repeats:
            self.repeating.add(name)

    def start_io(self, name, fd, on_edge):
        self.active.add(name)
        self.fd_of[name] = fd
        if on_edge:
            self.on_edge.add(name)
            self.edges.add(name)

    def call_soon(self, name):
        self.active.add(name)
        self.deferred.append(name)

    def stop(self, name):
        for names in (self.active, self.repeating, self.on_edge, self.edges):
            names.discard(name)
        for table in (self.deadlines, self.fd_of):
            table.pop(name, None)
        self._unqueue(name)
        if name == "signal":
            self.signal_pending, self.signal_backlog = False, 0

    def _unqueue(self, name):
        self.queued.pop(name, None)
        self.deferred = [other for other in self.deferred if other != name]

    def is_ready(self, name):
        return name in self.queued or name in self.deferred

    def set_priority(self, name, priority):
        if self.is_ready(name) and priority != self.priority.get(name, 0):
            self._unqueue(name)
            self.deferred.append(name)
        self.priority[name] = priority

    def fill(self, fd):
        self.readable.add(fd)
        self.edges |= {name for name in self.on_edge if self.fd_of[name] == fd}

    def reinit(self):
        self._unqueue("signal")
        self.signal_pending, self.signal_backlog = False, 0
        self.edges = set(self.on_edge)

    def _due(self):
        return sorted(
            (name for name, key in self.deadlines.items() if key[0] < NEVER), key=self.deadlines.get
        )

    def _ready_ios(self):
        return [
            name
            for name, fd in self.fd_of.items()
            if fd in self.readable and (name in self.edges or name not in self.on_edge)
        ]

    def has_work(self):
        return bool(self.queued or self.deferred or self._due() or self.signal_pending or self._ready_ios())

    def collect(self):
        """Begins a turn, and returns the priority that it serves."""
        due = self._due()
        for name in self.deferred + due + ["signal"] * self.signal_pending:
            self.queued.setdefault(name, next(self.order))
        shared = next(self.order)
        for name in self._ready_ios():
            self.queued.setdefault(name, shared)
        for name in due:
            del self.deadlines[name]
        self.signal_backlog += self.signal_pending
        self.deferred, self.edges, self.signal_pending = [], set(), False
        return min((self.priority.get(name, 0) for name in self.queued), default=None)

    def may_come_next(self, priority):
        lane = {name: rank for name, rank in self.queued.items() if self.priority.get(name, 0) == priority}
        return {name for name, rank in lane.items() if rank == min(lane.values())}

    def fire(self, name):
        del self.queued[name]
        if name == "signal":
            self.signal_backlog -= 1
            if self.signal_backlog:
                self.queued[name] = -next(self.order)
        elif name in self.repeating:
            self.deadlines[name] = NEVER, next(self.order)
        elif name not in self.fd_of:
            self.stop(name)
