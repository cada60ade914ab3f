"""Process options, terminals, shared descriptors, systemd's variables and the pre-fork example."""

import logging
import os
import pty
import resource
import signal
import socket
import subprocess
import sys

import pytest

import reactor
from reactor.service import PIPE, Process, ProcessExit, Stream, _manager, systemd
from tests.helpers import ROOT, run_until


def test_a_process_gets_popens_options_and_reports_its_usage(loop, ready_pipe):
    fd, output = ready_pipe(), []
    options = {"pass_fds": [fd], "umask": 0o27}
    if os.geteuid() == 0:
        options |= {"user": "nobody", "group": 12345, "extra_groups": [7, 8]}
    argv = ["sh", "-c", "umask; id; ls /proc/self/fd"]
    process = Process(loop, argv, lambda *_: None, stdout=PIPE, **options)
    process.stdout.read_chunks(lambda _, data: output.append(data))
    loop.run()
    assert b"".join(output) == subprocess.check_output(argv, **options) and process.usage.ru_maxrss > 0


def test_a_pty_is_the_controlling_terminal_and_all_its_output_comes_before_the_exit(loop):
    output, at_exit = bytearray(), []
    script = "stty size </dev/tty; read line; stty size; head -c 50000 /dev/zero"
    process = Process(loop, ["sh", "-c", script], lambda *_: at_exit.append(bytes(output)), pty=True)
    process.terminal.read_chunks(lambda _, data: output.extend(data))
    run_until(loop, lambda: b"\n" in output)
    process.resize(50, 132)
    process.terminal.write(b"go\n")
    loop.run()
    assert at_exit == [b"24 80\r\ngo\r\n50 132\r\n" + bytes(50000)] and process.terminal.closed


def test_a_process_stopped_for_reading_the_terminal_is_reported():
    pid, terminal = pty.fork()
    if not pid:
        logging.getLogger("reactor").addFilter(
            lambda record: os._exit("stopped for reading" in record.getMessage())
        )
        with reactor.Loop() as loop:
            Process(loop, ["sh", "-c", "read line </dev/tty"], print)
            loop.run()
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 1
    os.close(terminal)


def test_the_end_of_a_process_that_is_not_our_child(loop):
    reader, writer = os.pipe()
    pid, ended = (
        int(subprocess.check_output(["sh", "-c", "exec 3<&0; cat <&3 >/dev/null & echo $!"], stdin=reader)),
        [],
    )
    watcher = ProcessExit(loop, pid, ended.append).start()
    loop.run_once(0)
    assert not ended
    os.close(writer)
    loop.run()
    assert ended == [watcher] and not watcher.active


def test_streams_leave_a_shared_pipe_blocking_and_never_block_on_it(loop):
    _, writer = os.pipe()
    first, second = Stream(loop, os.dup(writer)), Stream(loop, os.dup(writer))
    first.close()
    second.write(bytes(1 << 20))
    assert os.get_blocking(writer) and second.unsent
    second.abort()


def test_a_stream_copies_a_regular_file(loop, tmp_path):
    (tmp_path / "a").write_bytes(data := os.urandom(500_000))
    source, copy = Stream(loop, (tmp_path / "a").open("rb")), Stream(loop, (tmp_path / "b").open("wb"))
    source.read_chunks(lambda _, chunk: copy.write(chunk)).on_close = lambda *_: copy.close()
    loop.run()
    assert (tmp_path / "b").read_bytes() == data


@pytest.fixture
def manager(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
        sock.bind(os.environ.setdefault("NOTIFY_SOCKET", str(tmp_path / "n")))
        yield sock


def test_descriptors_are_stored_and_removed(manager, ready_pipe):
    assert systemd.store_fds("state", [ready_pipe()]) and systemd.remove_fds("state")
    message, (fd,), *_ = socket.recv_fds(manager, 99, 1)
    assert (message, os.read(fd, 1)) == (b"FDSTORE=1\nFDNAME=state", b"x")
    assert manager.recv(99) == b"FDSTOREREMOVE=1\nFDNAME=state"
    with pytest.raises(ValueError, match="no colon"):
        systemd.remove_fds("a:b")


def test_vsock_addresses():
    assert _manager.parse_address("vsock-stream:2:9") == (socket.AF_VSOCK, [socket.SOCK_STREAM], (2, 9))
    with pytest.raises(ValueError, match="vsock:CID:PORT"):
        _manager.parse_address("vsock:2")


def test_the_variables_survive_an_exec_and_reach_no_child(manager):
    notify = "from reactor.service import systemd; print(systemd.ready(), flush=True)"
    again = f"[sys.executable, '-c', {notify!r}]"
    program = (
        f"import os, subprocess, sys; {notify}; subprocess.run({again}); os.execv(sys.executable, {again})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT).split() == [
        b"True",
        b"False",
        b"True",
    ]


def test_a_notification_without_a_free_descriptor_only_warns(manager, caplog):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    sent = systemd.ready()
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert not sent and "cannot notify" in caplog.text and systemd.ready()


def test_the_prefork_example_restarts_and_reloads_without_dropping_a_connection():
    def ask(client):
        client.sendall(b"hi\n")
        return int(client.recv(99).removesuffix(b" hi\n"))

    def ask_anew():
        with socket.create_connection(address) as client:
            return ask(client)

    with subprocess.Popen([sys.executable, ROOT / "examples/prefork.py", "0"], stdout=PIPE) as server:
        try:
            address = "127.0.0.1", int(server.stdout.readline().split()[-1])
            os.kill(killed := ask_anew(), signal.SIGKILL)
            assert server.stdout.readline() == b"worker %d exited with -9\n" % killed
            with socket.create_connection(address) as old:
                first, pids = ask(old), set()
                while len(pids) < 5:
                    server.send_signal(signal.SIGHUP)
                    pids.add(ask_anew())
                assert ask(old) == first
        finally:
            server.terminate()
    assert server.returncode == 0


def test_input_that_a_terminals_program_never_read_ends_the_stream(loop):
    errors = []
    process = Process(loop, ["head", "-n1"], lambda *_: None, pty=True)
    process.terminal.read_chunks(lambda *_: None).on_close = lambda _, error: errors.append(error)
    process.terminal.write(b"line\n" * 200_000)
    run_until(loop, lambda: errors)
    assert isinstance(errors[0], OSError)
