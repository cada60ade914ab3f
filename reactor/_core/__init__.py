"""The engine, which faces use through `api` alone. A module with a `.pxd` file is compiled."""

from importlib.machinery import ExtensionFileLoader
from importlib.util import find_spec

if not isinstance(getattr(find_spec(f"{__name__}.loop"), "loader", None), ExtensionFileLoader):
    raise ImportError("reactor is not compiled for this Python: run `make build`, or `pip install .`")
