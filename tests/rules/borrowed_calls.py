"""Finds calls that could free their own `self`: `python -m tests.rules.borrowed_calls`, after a build.

For `owner.field.method()`, where the method is `cdef`, Cython passes the field without taking a reference.
If the call clears that field, the object is freed under it. A local variable does take a reference. The `.py`
file looks right either way, so this reads the generated C.
"""

import ast
import re
import sys
from pathlib import Path
from typing import NamedTuple

# These give a field its first value, for `__init__` or for the function that makes the object.
CONSTRUCTORS = {"__init__", "__cinit__", "_bind", "_attach", "_attach_port", "_prepare", "_open_engine"}

_TOKENS = re.compile(
    r'/\* "(?P<file>[^"]+)":(?P<line>\d+)'
    r"|(?:__pyx_vtab\)->[\w.]+|\b__pyx_f_\w+)\((?:\(+struct \w+ \*\))*"
    r"(?P<owner>__pyx_\w+(?:->(?:__pyx_base\.)*\w+)*)->(?:__pyx_base\.)*(?P<field>(?!__pyx)\w+)[,)]"
)
_OBJECT_FIELD = re.compile(r"^  struct __pyx_obj_\w+ \*(\w+);", re.MULTILINE)


class Call(NamedTuple):
    file: str
    line: int
    field: str


def calls_on_fields(c_text):
    """Each call of a C function whose first argument is an object's field, with no reference taken."""
    objects, place = set(_OBJECT_FIELD.findall(c_text)), ("", 0)
    for match in _TOKENS.finditer(c_text):
        if match["file"]:
            place = match["file"], int(match["line"])
        elif match["field"] in objects:
            yield Call(*place, match["field"])


def reassigned_fields(python_text):
    """The names of the attributes that are stored anywhere but in a constructor or on a new object."""
    for function in ast.walk(ast.parse(python_text)):
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef) and function.name not in CONSTRUCTORS:
            new = set(_new_objects(function))
            for node in ast.walk(function):
                is_stored = isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load)
                if is_stored and ast.unparse(node.value) not in new:
                    yield node.attr


def _new_objects(function):
    for node in ast.walk(function):
        is_call = isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Call)
        if is_call and re.fullmatch(r"_?[A-Z]\w+(\.__new__)?", ast.unparse(node.value.func)):
            yield from map(ast.unparse, node.targets if isinstance(node, ast.Assign) else [node.target])


def faults(root):
    """A field is known by its name, among the modules that the caller's package could be built on."""
    package = root / "reactor"
    compiled = [path for path in sorted(package.rglob("*.py")) if path.with_suffix(".pxd").exists()]
    stores = {path: set(reassigned_fields(path.read_text())) for path in compiled}
    for source in [*compiled, *package.rglob("*.pyx")]:
        seen = {_layer(source, package), "_core"} | (
            {"_wire"} if _layer(source, package) != "_core" else set()
        )
        unsafe = set().union(*(names for path, names in stores.items() if _layer(path, package) in seen))
        generated = (root / "build/c" / source.relative_to(root)).with_suffix(".c")
        yield from sorted({call for call in calls_on_fields(generated.read_text()) if call.field in unsafe})


def _layer(path, package):
    return path.relative_to(package).parts[0]


def main():
    found = list(faults(Path.cwd()))
    for call in found:
        print(
            f"{call.file}:{call.line}: put `{call.field}` in a local first: it can be cleared during the call"
        )
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
