"""uloop's behaviours again, through the C symbols."""

import ctypes

import pytest

from tests.embed.c_uloop import CUloop
from tests.uloop.test_like_c import *  # noqa: F403


@pytest.fixture(params=[ctypes.CDLL, ctypes.PyDLL], ids=["without the GIL", "with the GIL"])
def u(request):
    u = CUloop(request.param)
    assert u.uloop_init() == 0
    yield u
    u.uloop_done()
