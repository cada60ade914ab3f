"""Objects that the program keeps no reference to.

Python's debug allocator makes any use after a free fatal.
"""

import os

import pytest

from tests.helpers import python

DEBUG = {**os.environ, "PYTHONMALLOC": "debug"}


def test_a_stream_that_nobody_holds_survives_its_last_write():
    program = """
        import socket, reactor
        from reactor.service import Stream

        def answer(end):
            stream = Stream(loop, end)
            stream.write(bytes(1_000_000))
            stream.close()

        sizes, (near, far) = [], socket.socketpair()
        with reactor.Loop() as loop:
            answer(near)
            Stream(loop, far).read_chunks(lambda _, data: sizes.append(len(data)))
            loop.run()
        print(sum(sizes))
    """
    assert python(program, env=DEBUG) == "1000000\n"


@pytest.mark.parametrize("ending", ["close", "abort"])
def test_a_tls_stream_that_nobody_holds_survives_the_end_of_its_peer(ending):
    program = """
        import sys, reactor
        from reactor.service import Listener, connect
        from tests.certificates import contexts

        def serve(listener, stream):
            listener.close()
            stream.write(b"hello")
            loop.call_later(0, getattr(stream, sys.argv[1]))

        server, client = contexts()
        with reactor.Loop() as loop:
            address = Listener(loop, ("127.0.0.1", 0), serve, ssl=server).address
            show = lambda _, data: print(data)
            connect(loop, address, lambda stream, _: stream.read_chunks(show), ssl=client)
            loop.run()
    """
    assert python(program, ending, env=DEBUG) == "b'hello'\n"
