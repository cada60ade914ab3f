import pytest

from reactor import uloop
from tests.helpers import STRATEGIES


@pytest.fixture(params=STRATEGIES)
def u(request):
    """uloop's API, initialised, on each signal strategy."""
    assert uloop.uloop_init(signals=request.param) == 0
    yield uloop
    uloop.uloop_done()
