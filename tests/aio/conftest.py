import asyncio
import inspect

import pytest

from reactor import aio
from tests.helpers import WAIT


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs `async def` tests on our loop. Whatever reaches the exception handler, and stays, fails them."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    fixtures = pyfuncitem.funcargs
    arguments = {name: fixtures[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    reports = fixtures.get("reports", [])

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: reports.append(context))
        async with asyncio.timeout(2 * WAIT):
            await pyfuncitem.obj(**arguments)

    aio.run(main(), signals=fixtures.get("strategy"))
    assert not reports
    return True


@pytest.fixture
def reports():
    """What the exception handler has been given. A test takes out those that it expects."""
    return []
