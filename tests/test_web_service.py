import http.client
import signal
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

from tests.helpers import WAIT, signal_set
from tests.test_examples import example

ANSWERS = {"greet": {"hello", "hei"}, "resolve": {"127.0.0.1"}, "kernel": {"Linux"}, "factorial": {"3628800"}}
SIGNALS = {signal.SIGHUP, signal.SIGUSR2, signal.SIGTERM, signal.SIGCHLD}


class Load:
    """Clients that never retry. Half keep their connection, and half make a new one for each request."""

    def __init__(self, port):
        self.port, self.answers, self.failures, self.ending = port, Counter(), [], False
        self.threads = [
            threading.Thread(target=self.ask, args=[path, keep], daemon=True)
            for path in ANSWERS
            for keep in (True, False)
        ]
        for thread in self.threads:
            thread.start()

    def ask(self, path, keep):
        client = http.client.HTTPConnection("127.0.0.1", self.port, timeout=3 * WAIT)
        while keep or not self.ending:
            try:
                client.request("GET", f"/{path}")
                response = client.getresponse()
                self.answers[path, response.read().decode()] += 1
            except (OSError, http.client.HTTPException) as error:
                self.failures.append((path, error))
                break
            if not keep:
                client.close()
            elif self.ending and response.will_close:
                break
        client.close()

    def await_more(self, *wanted):
        """Until every path, and each of `wanted`, has had 20 more answers."""
        before, deadline = self.answers.copy(), time.monotonic() + 3 * WAIT
        wanted = [*wanted, *((path, min(ANSWERS[path])) for path in ANSWERS if path != "greet")]
        while any(self.answers[key] < before[key] + 20 for key in wanted):
            assert not self.failures and time.monotonic() < deadline
            time.sleep(0.01)


@pytest.mark.time_limit(90)
def test_a_real_service_reloads_replaces_itself_and_drains_with_no_handler_and_no_lost_request(tmp_path):
    pytest.importorskip("aiohttp")
    (greeting := tmp_path / "greeting").write_text("hello\n")
    with subprocess.Popen(example("web_service.py", greeting), stdout=subprocess.PIPE, text=True) as service:

        def assert_no_handler():
            """A spawn has one for its instant, so the fewest of many looks is the state at rest."""
            looks = [Path(f"/proc/{service.pid}/status").read_text() for _ in range(2000)]
            assert min(len(signal_set("SigCgt", status) & SIGNALS) for status in looks) == 0

        announcement = service.stdout.readline()
        load = Load(int(announcement.split()[-1]))
        load.await_more(("greet", "hello"))
        assert_no_handler()

        greeting.write_text("hei\n")
        service.send_signal(signal.SIGHUP)
        load.await_more(("greet", "hei"))

        for _ in range(2):
            service.send_signal(signal.SIGUSR2)
            assert service.stdout.readline() == announcement
            load.await_more(("greet", "hei"))
            assert_no_handler()

        load.ending = True
        for thread in load.threads[1::2]:  # A client that connects after the end is refused, and rightly.
            thread.join()
        service.terminate()
        for thread in load.threads:
            thread.join()
    assert (service.returncode, load.failures) == (0, [])
    assert all(answer in ANSWERS[path] for path, answer in load.answers)
