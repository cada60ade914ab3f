import inspect
import pydoc
from importlib import import_module

import pytest

MODULES = [
    "",
    ".uloop",
    ".event",
    ".aio",
    ".service",
    ".service.aio",
    ".service.systemd",
    ".embed",
    ".monitor",
    ".testing",
]


def public(module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isroutine(value) or inspect.isclass(value):
            yield name, value
        for owner in value.__mro__ if inspect.isclass(value) and not issubclass(value, tuple) else []:
            for member, found in vars(owner).items() if owner.__module__.startswith("reactor") else []:
                is_code = inspect.isroutine(found) or inspect.isdatadescriptor(found)
                if not member.startswith("_") and is_code and hasattr(value, member):
                    yield f"{name}.{member}", getattr(value, member)


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_has_a_docstring_and_a_signature(module):
    found = dict(public(import_module(f"reactor{module}")))
    assert [name for name, value in found.items() if not inspect.getdoc(value)] == []
    for value in filter(callable, found.values()):
        assert inspect.signature(value) is not None and pydoc.render_doc(value)
