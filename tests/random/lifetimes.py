"""Programs that make objects of every face, keep no reference to them, and misbehave in their callbacks.

None may crash, hang, meet an error that is not a refusal, or leave a descriptor open.

To add a face, write a `@maker`. It gives `program.callback(actions)` to what it makes, where `actions` lists
what a user could do to the callback's first argument, each as a function of `(program, subject)`.
"""

import asyncio
import contextlib
import functools
import gc
import logging
import os
import signal
import socket
import sys
import tempfile
import traceback
import warnings
from subprocess import DEVNULL, PIPE

import reactor
import reactor.aio
from reactor import event, service, uloop
from tests import certificates
from tests.helpers import STRATEGIES, nothing, open_fds
from tests.random import driver

MAKERS = []
PAYLOADS = [b"", b"x", b"one\ntwo\nthree\nfour", b"line\n" * 8, b"y" * 5000, b"z" * 300_000]
COMMANDS = [["true"], ["echo", "one\ntwo"], ["cat"], ["head", "-c", "100000", "/dev/zero"], ["/missing"]]
SIGNAL = signal.SIGURG  # Ignored by default, so it may come when nothing watches it.
SOON = 0.0003

# How the product says no, as to a write after a close. Any other error is a fault of its own.
REFUSALS = (OSError, ValueError, RuntimeError, BufferError, asyncio.CancelledError)

tls_contexts = functools.cache(certificates.contexts)


class Planned(Exception):
    """What a callback raises on purpose."""


class Program:
    def __init__(self, rng, directory, faults):
        self.rng, self.pick, self.directory, self.faults = rng, rng.choice, directory, faults
        self.loop = reactor.Loop(self.pick(STRATEGIES))
        self.makers = rng.sample(MAKERS, rng.randint(1, 3))  # Few kinds, so that each is met in depth.
        self.turns_left, self.actions_left, self.makes_left = rng.randint(10, 50), 80, 6
        self.depth = self.names = 0
        self.handed_over = []
        self.aio = self.uloop = self.base = None

    def chance(self, probability):
        return self.rng.random() < probability

    def payload(self):
        return self.pick(PAYLOADS)

    def path(self):
        self.names += 1
        return f"{self.directory}/{self.names}"

    def address(self):
        return self.pick([("127.0.0.1", 0), self.path()])

    # The faces, each on the one loop, and opened when it is first needed

    def use_aio(self):
        if self.aio is None:
            self.aio = reactor.aio.new_event_loop(self.loop)
        return self.aio

    def use_uloop(self):
        if self.uloop is None:
            instance = uloop.Uloop()
            instance.uloop_init(loop=self.loop)
            self.uloop = instance
        return self.uloop

    def close_uloop(self):
        """The instance is dropped: if it were used again, it would make a loop of its own."""
        instance, self.uloop = self.uloop, None
        if instance is not None:
            instance.uloop_done()

    def use_base(self):
        if self.base is None:
            self.base = event.event_base_new(self.loop)
        return self.base

    # Callbacks

    def callback(self, actions=()):
        return lambda subject=None, *_: self.react(subject, actions)

    def react(self, subject, actions):
        for _ in range(self.pick([0, 1, 1, 2, 3])):
            if self.actions_left <= 0:
                return
            self.actions_left -= 1
            with self.faults.noted():
                if not actions or self.chance(0.3):
                    self.pick(MISCHIEF)(self)
                elif self.chance(0.1):
                    self.handed_over.append((self.pick(actions), subject))
                else:
                    self.pick(actions)(self, subject)
        if self.chance(0.04):
            raise Planned

    def make(self):
        if self.makes_left > 0:
            self.makes_left -= 1
            self.pick(self.makers)(self)

    def act_on_another(self):
        """The reference that was handed over may be the last one, and ends with this call."""
        if self.handed_over:
            action, subject = self.handed_over.pop()
            action(self, subject)

    def nest(self):
        if self.depth < 3:
            self.depth += 1
            try:
                self.pick(self.ways_to_run())()
            finally:
                self.depth -= 1

    def close_something(self):
        if self.chance(0.3):
            self.pick(self.ways_to_close())()

    # Running

    def ways_to_run(self):
        ways = [self.loop.run, lambda: self.loop.run_once(0)]
        if self.uloop is not None and not self.loop.closed:  # It would run a new loop, for ever.
            ways += [self.uloop.uloop_run, lambda: self.uloop.uloop_run_timeout(0)]
        if self.base is not None:
            ways += [lambda: event.event_base_loop(self.base, self.pick([0, event.EVLOOP_ONCE]))]
        if self.aio is not None:
            ways += [self.aio.run_forever] * 6  # No other run serves asyncio's callbacks.
        return ways

    def ways_to_close(self):
        ways = [self.loop.close]
        if self.uloop is not None:
            ways.append(self.close_uloop)
        if self.base is not None:
            ways.append(lambda: event.event_base_free(self.base))
        if self.aio is not None:
            ways.append(self.aio.close)
        return ways

    def count_turn(self, _):
        self.turns_left -= 1
        if self.turns_left <= 0 or self.chance(0.15):
            self.loop.stop()

    def run(self):
        if self.chance(0.5):
            self.loop.error_handler = self.on_error
        reactor.Prepare(self.loop, self.count_turn).start()
        reactor.Timer(self.loop, nothing).start(SOON, SOON)  # So that no turn waits for long.
        for _ in range(self.rng.randint(1, 3)):
            with self.faults.noted():
                self.make()
        while self.turns_left > 0 and not self.loop.closed:
            self.turns_left -= 1  # A run that is refused takes no turn.
            with self.faults.noted(), contextlib.suppress(Planned):
                self.pick(self.ways_to_run())()
        self.actions_left = 0
        closers = self.ways_to_close()
        for close in self.rng.sample(closers, len(closers)):
            with self.faults.noted():
                close()

    def on_error(self, watcher, error):
        self.faults.note(error)
        self.react(watcher, ())


MISCHIEF = [
    Program.make,
    Program.nest,
    Program.nest,
    Program.act_on_another,
    Program.act_on_another,
    Program.close_something,
    lambda program: gc.collect(),
    lambda program: gc.collect(),
    lambda program: program.loop.stop(),
    lambda program: program.loop.describe(),
]


class Faults(logging.Handler):
    """Hears of errors wherever they come out. It keeps their text, since a traceback holds references."""

    def __init__(self):
        super().__init__()
        self.found = []

    def note(self, error):
        while error is not None:
            if not isinstance(error, (Planned, GeneratorExit, *REFUSALS)):
                self.found.append("".join(traceback.format_exception(error)))
            error = error.__context__

    @contextlib.contextmanager
    def noted(self):
        try:
            yield
        except Planned:
            pass
        except (Exception, asyncio.CancelledError) as error:
            self.note(error)

    def emit(self, record):
        if record.exc_info:
            self.note(record.exc_info[1])


def maker(function):
    MAKERS.append(function)
    return function


def calls(*names):
    """Actions that call a method with no arguments."""
    return [lambda _, subject, name=name: getattr(subject, name)() for name in names]


def connected_pair(program):
    if program.chance(0.7):
        return socket.socketpair()
    with socket.create_server(("127.0.0.1", 0)) as server:
        return socket.create_connection(server.getsockname()), server.accept()[0]


def pipe_ends():
    reader, writer = os.pipe()
    return open(reader, "rb", 0), open(writer, "wb", 0)


def ready_socket(program):
    """Its peer has written and gone."""
    near, far = socket.socketpair()
    with far:
        far.send(b"x" * program.pick([0, 1]))
    return near


def start_child():
    return os.posix_spawnp("true", ["true"], {})


def send_signal(*_):
    os.kill(os.getpid(), SIGNAL)


# Native watchers

WATCHER = [
    *calls("stop", "stop"),
    lambda program, watcher: setattr(watcher, "callback", program.callback(WATCHER)),
    lambda program, watcher: setattr(watcher, "priority", program.pick([0, 1])),
    lambda program, watcher: setattr(watcher, "keep_alive", program.chance(0.5)),
]
IO_EVENTS = [reactor.READ, reactor.WRITE, reactor.READ | reactor.HANGUP, reactor.READ | reactor.EDGE]


@maker
def native_io(program):
    sock = ready_socket(program)
    actions = [
        *WATCHER,
        lambda program, io: io.start(program.pick(IO_EVENTS)),
        lambda program, io: reactor.Io(program.loop, io.file, program.callback(WATCHER)).start(),
    ]
    for _ in range(program.pick([1, 2])):
        reactor.Io(program.loop, sock, program.callback(actions)).start(program.pick(IO_EVENTS))


@maker
def native_timers(program):
    actions = [*WATCHER, lambda program, timer: timer.start(program.pick([0, SOON]), program.pick([0, SOON]))]
    kind = program.pick([reactor.Timer, service.BootTimer])
    kind(program.loop, program.callback(actions)).start(0, program.pick([0, SOON]))
    program.loop.call_soon(program.callback())
    program.loop.call_soon_threadsafe(program.callback())
    program.loop.call_later(SOON, program.callback())
    reactor.Prepare(program.loop, program.callback([*WATCHER, *calls("start")])).start()


@maker
def native_signal(program):
    reactor.Signal(program.loop, SIGNAL, program.callback([*WATCHER, *calls("start"), send_signal])).start()
    send_signal()


@maker
def native_children(program):
    callback, pid = program.callback([*WATCHER, *calls("start")]), start_child()
    service.ProcessExit(program.loop, pid, callback).start()
    for _ in range(program.pick([0, 1, 2])):
        reactor.Child(program.loop, pid, callback).start()
    if program.chance(0.3):
        reactor.spawn(program.loop, program.pick(COMMANDS), callback, stdin=DEVNULL, stdout=DEVNULL)
    if program.chance(0.3):
        reactor.Orphans(program.loop, callback).start()


# uloop


class OwningFd(uloop.UloopFd):
    """Keeps its socket open, as the struct that embeds one would in C."""


def uloop_actions(add, delete):
    return [
        add,
        lambda program, struct: getattr(program.use_uloop(), delete)(struct),
        lambda program, struct: setattr(struct, "cb", program.pick([None, program.callback()])),
        lambda program, struct: program.use_uloop().uloop_end(),
    ]


@maker
def uloop_fd(program):
    def add(program, struct):
        extra = program.pick([0, uloop.ULOOP_WRITE, uloop.ULOOP_EDGE_TRIGGER, uloop.ULOOP_ERROR_CB])
        program.use_uloop().uloop_fd_add(struct, uloop.ULOOP_READ | extra)

    if program.chance(0.3):
        program.use_uloop().uloop_fd_set_cb = program.callback()
    struct = OwningFd(cb=program.callback(uloop_actions(add, "uloop_fd_delete")))
    struct.fd = struct.sock = ready_socket(program)
    add(program, struct)


@maker
def uloop_timers(program):
    def set_timeout(program, struct):
        program.use_uloop().uloop_timeout_set(struct, program.pick([0, 0.3]))

    def set_interval(program, struct):
        program.use_uloop().uloop_interval_set(struct, 1)

    on_timeout = program.callback(uloop_actions(set_timeout, "uloop_timeout_cancel"))
    on_interval = program.callback(uloop_actions(set_interval, "uloop_interval_cancel"))
    set_timeout(program, uloop.UloopTimeout(cb=on_timeout))
    set_interval(program, uloop.UloopInterval(cb=on_interval))


@maker
def uloop_signal_and_process(program):
    def add_signal(program, struct):
        program.use_uloop().uloop_signal_add(struct)
        send_signal()

    def add_process(program, struct):
        program.use_uloop().uloop_process_add(struct)

    on_signal = program.callback(uloop_actions(add_signal, "uloop_signal_delete"))
    on_exit = program.callback(uloop_actions(add_process, "uloop_process_delete"))
    add_signal(program, uloop.UloopSignal(cb=on_signal, signo=SIGNAL))
    add_process(program, uloop.UloopProcess(cb=on_exit, pid=start_child()))


# libevent

EVENT = [
    lambda program, ev: event.event_add(ev, program.pick([None, 0, SOON])),
    lambda program, ev: event.event_del(ev),
    lambda program, ev: event.event_free(ev),
    lambda program, ev: event.event_active(ev, event.EV_READ, program.pick([1, 3])),
    lambda program, ev: event.event_remove_timer(ev),
    lambda program, ev: event.evtimer_assign(ev, program.base, program.callback(), None),
    lambda program, ev: event.event_base_once(program.base, -1, event.EV_TIMEOUT, program.callback(), ev, 0),
    lambda program, ev: event.event_base_foreach_event(program.base, lambda *_: program.react(ev, EVENT), 0),
    lambda program, ev: event.event_base_loopbreak(program.base),
    lambda program, ev: event.event_base_loopexit(program.base),
    lambda program, ev: event.event_base_loopcontinue(program.base),
    send_signal,
]


@maker
def libevent(program):
    sock = ready_socket(program)

    def on_event(fd, what, ev, keeps_open=sock):
        program.react(ev, EVENT)

    descriptor_events = [event.EV_READ, event.EV_WRITE | event.EV_CLOSED, event.EV_READ | event.EV_ET]
    for fd, what in [(-1, 0), (SIGNAL, event.EV_SIGNAL), (sock, program.pick(descriptor_events))]:
        flags = what | program.pick([0, event.EV_PERSIST])
        ev = event.event_new(program.use_base(), fd, flags, on_event, event.event_self_cbarg())
        event.event_add(ev, program.pick([None, 0, SOON]))
    send_signal()


# asyncio


def write(program, writer):
    writer.write(program.payload())


def replace_protocol(program, transport):
    transport.set_protocol(
        type(transport.get_protocol() or Protocol(program, ()))(program, ENDING, transport)
    )


ENDING = calls("close")
READING = [*ENDING, *calls("pause_reading", "resume_reading", "resume_reading"), replace_protocol]
WRITING = [
    *ENDING,
    *calls("abort", "write_eof"),
    *[write] * 5,
    lambda program, transport: transport.writelines([program.payload(), program.payload()]),
    lambda program, transport: transport.set_write_buffer_limits(program.pick([0, 100_000])),
]
TRANSPORT = READING + WRITING


class Reacting:
    """Holds its transport, as any protocol must. Nothing else holds either of them."""

    def __init__(self, program, actions, transport=None):
        self.program, self.actions, self.transport = program, actions, transport

    def connection_made(self, transport):
        self.transport = transport
        if write in self.actions:
            with self.program.faults.noted():
                write(self.program, transport)
        self.react()

    def react(self, *_):
        self.program.react(self.transport, self.actions if self.transport is not None else ())

    def eof_received(self):
        self.react()
        return self.program.chance(0.5)

    connection_lost = pause_writing = resume_writing = data_received = buffer_updated = react
    datagram_received = error_received = pipe_data_received = pipe_connection_lost = process_exited = react


class Protocol(Reacting, asyncio.Protocol):
    pass


class BufferedProtocol(Reacting, asyncio.BufferedProtocol):
    def get_buffer(self, hint):
        self.react()
        return bytearray(self.program.pick([500, 65536]))


def protocols(program, actions):
    return lambda: program.pick([Protocol, BufferedProtocol])(program, actions)


def start_task(program, coroutine):
    task = program.use_aio().create_task(coroutine)
    task.add_done_callback(program.callback())
    if program.chance(0.1):
        program.aio.call_later(program.pick([0, SOON]), task.cancel)


def aio_pair(program, accepting, connecting):
    aio, (near, far), factory = program.use_aio(), connected_pair(program), protocols(program, TRANSPORT)
    start_task(program, aio.connect_accepted_socket(factory, near, **accepting))
    start_task(program, aio.create_connection(factory, sock=far, **connecting))


@maker
def aio_connection(program):
    aio_pair(program, {}, {})


@maker
def aio_tls(program):
    server, client = tls_contexts()
    aio_pair(program, {"ssl": server}, {"ssl": client, "server_hostname": "localhost"})


@maker
def aio_start_tls(program):
    async def upgrade(sock, context, **options):
        transport, protocol = await aio.connect_accepted_socket(lambda: Protocol(program, ()), sock)
        protocol.transport = await aio.start_tls(transport, protocol, context, **options)
        protocol.actions = TRANSPORT
        if protocol.transport is not None:
            write(program, protocol.transport)
        program.react(transport, READING[:-1])

    aio, (near, far), (server, client) = program.use_aio(), connected_pair(program), tls_contexts()
    start_task(program, upgrade(near, server, server_side=True))
    start_task(program, upgrade(far, client, server_hostname="localhost"))


@maker
def aio_server(program):
    async def serve():
        path, factory = program.path(), protocols(program, TRANSPORT)
        server = await aio.create_unix_server(factory, path)
        program.handed_over.append((*ENDING, server))
        for _ in range(2):
            start_task(program, aio.create_unix_connection(factory, path))

    aio = program.use_aio()
    start_task(program, serve())


@maker
def aio_pipes(program):
    aio, (reader, writer) = program.use_aio(), pipe_ends()
    start_task(program, aio.connect_read_pipe(lambda: Protocol(program, READING), reader))
    start_task(program, aio.connect_write_pipe(lambda: Protocol(program, WRITING), writer))


@maker
def aio_datagrams(program):
    actions = [
        *calls("close", "abort"),
        *[lambda program, transport: transport.sendto(program.payload())] * 4,
    ]
    for sock in socket.socketpair(type=socket.SOCK_DGRAM):
        sock.send(b"first")
        opening = program.use_aio().create_datagram_endpoint(lambda: Protocol(program, actions), sock=sock)
        start_task(program, opening)


@maker
def aio_subprocess(program):
    def on_pipe(fd, actions):
        def act(program, transport):
            if (pipe := transport.get_pipe_transport(fd)) is not None:
                program.pick(actions)(program, pipe)

        return act

    actions = [*calls("close", "kill"), *[on_pipe(0, WRITING), on_pipe(1, READING[:-1])] * 2]
    command = program.pick(COMMANDS)
    start_task(program, program.use_aio().subprocess_exec(lambda: Protocol(program, actions), *command))


@maker
def aio_callbacks(program):
    aio, sock = program.use_aio(), ready_socket(program)
    actions = [
        lambda program, sock: aio.remove_reader(sock),
        lambda program, sock: aio.add_reader(sock, program.callback(actions), sock),
        lambda program, sock: aio.remove_signal_handler(SIGNAL),
        send_signal,
    ]
    aio.add_reader(sock, program.callback(actions), sock)
    aio.add_signal_handler(SIGNAL, program.callback(actions), sock)
    aio.call_soon(program.callback(actions), sock)
    program.handed_over.append((*calls("cancel"), aio.call_later(SOON, program.callback())))
    send_signal()


# reactor.service


def read(program, stream):
    callback = program.callback(STREAM)
    match program.pick(["chunks", "lines", "exactly"]):
        case "chunks":
            stream.read_chunks(callback)
        case "lines":
            stream.read_lines(callback)
        case "exactly":
            stream.read_exactly(program.pick([200, 4096]), callback)


STREAM = [
    *calls("close", "abort", "write_eof", "pause_reading", "resume_reading", "resume_reading", "drain"),
    *[write] * 5,
    read,
    lambda program, stream: setattr(stream, "idle_timeout", program.pick([None, SOON])),
    lambda program, stream: stream.set_watermarks(0, program.pick([1, 100_000])),
    lambda program, stream: stream.send_fds(b"fd\n", [2]),
]


def use_stream(program, stream):
    for name in ("on_eof", "on_drain", "on_close"):
        if program.chance(0.7):
            setattr(stream, name, program.callback(STREAM))
    for action in (read, write):
        if program.chance(0.85):
            with program.faults.noted():  # It may go only one way.
                action(program, stream)


@maker
def streams(program):
    for file in connected_pair(program) if program.chance(0.7) else pipe_ends():
        use_stream(program, service.Stream(program.loop, file))


LISTENER = [
    *calls("close", "pause", "resume"),
    lambda program, listener: listener.close_connections(program.pick([None, 0]), program.callback(LISTENER)),
]


def listen_and_connect(program, listening, connecting):
    def on_connection(listener, stream):
        use_stream(program, stream)
        program.react(listener, LISTENER)
        program.react(stream, STREAM)

    def on_connect(stream, error):
        program.faults.note(error)
        if stream is not None:
            use_stream(program, stream)
        program.react(stream, () if stream is None else STREAM)

    limit = program.pick([None, 1])
    address = service.Listener(
        program.loop, program.address(), on_connection, max_connections=limit, **listening
    ).address
    for _ in range(program.pick([1, 2])):
        attempt = service.connect(program.loop, address, on_connect, **connecting)
        if program.chance(0.2):
            program.handed_over.append((*calls("cancel"), attempt))


@maker
def listener(program):
    listen_and_connect(program, {}, {"timeout": program.pick([None, SOON])})


@maker
def tls_listener(program):
    server, client = tls_contexts()
    listen_and_connect(program, {"ssl": server}, {"ssl": client, "server_hostname": "localhost"})


@maker
def datagram(program):
    def send(program, datagram):
        for _ in range(program.pick([1, 15])):  # More than a Unix socket will queue.
            datagram.send(program.payload(), datagram.address)

    callback = program.callback([*ENDING, send, send])
    send(program, service.Datagram(program.loop, program.address(), callback, on_error=callback))


def streams_of(process):
    found = (process.stdin, process.stdout, process.stderr, process.terminal)
    return [stream for stream in found if stream is not None]


PROCESS = [
    lambda program, process: process.terminate(program.pick([0, 5]), program.callback(PROCESS)),
    lambda program, process: process.send_signal(signal.SIGKILL),
    lambda program, process: program.react(program.pick(streams_of(process)), STREAM),
]


@maker
def process(program):
    options = program.pick([{"pty": True}, {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}])
    process = service.Process(program.loop, program.pick(COMMANDS), program.callback(PROCESS), **options)
    for stream in streams_of(process):
        use_stream(program, stream)
    if program.chance(0.3):
        program.handed_over.append((program.pick(PROCESS), process))


@maker
def run_queue(program):
    def add(program, queue):
        on_task = program.callback(calls("complete", "cancel"))
        options = {"on_done": on_task, "run_timeout": SOON, "cancel_timeout": SOON}
        if program.chance(0.15):
            queue.add_process(["true"], on_start=program.callback(calls("cancel")), **options)
        else:
            queue.add(on_task, cancel=on_task, **options)

    actions = [add, *calls("cancel_all")]
    queue = service.RunQueue(program.loop, program.pick([1, 2]), on_empty=program.callback(actions))
    program.handed_over.append((program.pick(actions), queue))
    for _ in range(3):
        add(program, queue)


@maker
def files(program):
    def append(*_):
        with open(path, "ab") as file:
            file.write(program.pick(PAYLOADS[:-1]))

    directory = program.path()
    path = f"{directory}/log"
    actions = [
        *calls("stop", "start"),
        *[append] * 3,
        lambda *_: os.rename(path, f"{path}.old"),
        lambda *_: os.truncate(path, 0),
        lambda *_: os.unlink(path),
        lambda *_: os.makedirs(f"{directory}/sub/tree"),
    ]
    os.mkdir(directory)
    loop, callback = program.loop, program.callback(actions)
    makers = [
        lambda: service.Path(loop, path, callback, settle=0),
        lambda: service.Directory(loop, directory, callback, recursive=program.chance(0.5)),
        lambda: service.Tail(loop, path, callback, from_start=True),
    ]
    for make in program.rng.choices(makers, k=2):
        make().start()
    append()


def run_program(rng):
    faults, before = Faults(), open_fds()
    logging.root.handlers = [faults]
    sys.unraisablehook = lambda report: faults.note(report.exc_value)
    warnings.simplefilter("ignore")  # Leaving things unclosed is the point.
    gc.set_threshold(rng.choice([5, 50, 700]))
    with tempfile.TemporaryDirectory() as directory:
        Program(rng, directory, faults).run()
        while gc.collect():  # A finaliser can make more garbage.
            pass
    assert not faults.found, faults.found[0]
    left = {fd: os.readlink(f"/proc/self/fd/{fd}") for fd in open_fds() - before}
    assert not left, f"descriptors were left open: {left}"
    with contextlib.suppress(ChildProcessError):
        while True:  # With their pipes closed, they all end.
            os.wait()


if __name__ == "__main__":
    import tests.random.lifetimes_of_coroutines  # noqa: F401

    driver.use_debug_allocator()
    tls_contexts()  # Made once, for all the programs.
    driver.main(run_program, __doc__, batch=200)
