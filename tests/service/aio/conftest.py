from tests.aio.conftest import pytest_pyfunc_call, reports  # noqa: F401
