"""The faces see the engine only through `api`, and each `.pxd` file agrees with its module."""

import ast
import re
import socket

import pytest

import reactor
from reactor._core import api
from tests.helpers import ROOT

PACKAGE, CORE = ROOT / "reactor", ROOT / "reactor/_core"
SOURCES = sorted(path for pattern in ("*.py", "*.pyx", "*.pxd") for path in PACKAGE.rglob(pattern))
FACES = [path for path in SOURCES if CORE not in path.parents and path != PACKAGE / "__init__.py"]
COMPILED = [path for path in SOURCES if path.suffix == ".py" and path.with_suffix(".pxd").exists()]


def declarations(text):
    """By class, or by None for the module: (base, fields, {function: its parameters})."""
    found = {None: (None, set(), {})}
    scope = found[None]
    for line in re.sub(r"#.*", "", text).splitlines():
        if match := re.match(r"cdef class (\w+)(?:\((\w+)\))?:", line):
            scope = found[match[1]] = (match[2], set(), {})
        elif re.match(r"\w", line):
            scope = found[None]
        if not re.match(r"( {4})?cp?def (?!class|extern|enum|struct)", line) or (scope is found[None]) == (
            line[0] == " "
        ):
            continue
        if match := re.search(r"(\w+)\((.*)\)", line):
            if not line.endswith(":"):  # An inline function has its body here.
                scope[2][match[1]] = [re.search(r"(\w+)(=\*)?$", p)[1] for p in match[2].split(",") if p]
        else:
            scope[1].update(re.search(r"\w+$", field)[0] for field in line.strip().split(","))
    return found


CLASSES = {
    name: scope
    for path in SOURCES
    if path.suffix == ".pxd"
    for name, scope in declarations(path.read_text()).items()
    if name
}


def inherited(name, classes=CLASSES):
    base, fields, methods = classes[name]
    more_fields, more_methods = inherited(base, classes) if base in classes else (set(), {})
    return fields | more_fields, more_methods | methods


def disagreements(python, pxd):
    declared, tree = declarations(pxd), ast.parse(python)
    classes = CLASSES | {name: scope for name, scope in declared.items() if name}
    bodies = {None: tree} | {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
    for name, (base, own_fields, own_methods) in declared.items():
        if name not in bodies:
            yield f"{name} is declared, but not defined"
            continue
        node = bodies[name]
        fields, methods = inherited(name, classes) if name else (set(), own_methods)
        defined = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
        for missing in own_methods.keys() - defined.keys():
            yield f"{name}.{missing} is declared, but not defined"
        for method in methods.keys() & defined.keys():
            if [argument.arg for argument in defined[method].args.args] != methods[method]:
                yield f"{name}.{method} has other parameters than its declaration"
        if name is None:
            continue
        if [ast.unparse(each) for each in node.bases] != [base] * bool(base):
            yield f"{name} has another base than its declaration"
        stored = {each.target.id for each in node.body if isinstance(each, ast.AnnAssign)}
        for each in ast.walk(node):
            is_stored = isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store)
            if is_stored and ast.unparse(each.value) == "self":
                stored.add(each.attr)
        for field in stored - fields - defined.keys():
            yield f"{name}.{field} is not declared"
        for field in own_fields:
            if not re.search(rf"\b{field}\b", python) and f".{field}" not in pxd and field != "__weakref__":
                yield f"{name}.{field} is declared, but not used"
    for name, node in bodies.items():
        if name not in declared and any(ast.unparse(base) in classes for base in node.bases):
            for each in node.body:  # Compiled code would go on calling the base's.
                if (
                    getattr(each, "name", "").startswith("_")
                    and each.name in inherited(ast.unparse(node.bases[0]), classes)[1]
                ):
                    yield f"{name} overrides {each.name}, but is not declared"


@pytest.mark.parametrize("path", COMPILED, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_a_pxd_file_agrees_with_its_module(path):
    assert list(disagreements(path.read_text(), path.with_suffix(".pxd").read_text())) == []


@pytest.mark.parametrize(
    ("python", "cause"),
    [
        ("class A(Alarm):\n def f(self): self._x = self._y = 1", "A._y is not declared"),
        ("class A(Alarm):\n _x: int\n def _fire(self, extra): ...", "other parameters"),
        ("class A(Watcher):\n _x: int", "another base"),
        ("class A(Alarm): ...", "not used"),
        ("class A(Alarm):\n _x: int\nclass B(Alarm):\n def _fire(self): ...", "B overrides _fire"),
    ],
)
def test_a_disagreement_is_found(python, cause):
    (found,) = disagreements(python, "cdef class A(Alarm):\n    cdef int _x\n")
    assert cause in found


def trespasses(text):
    fields, methods = inherited("Loop")
    private = {name for name in fields | methods.keys() if not name.endswith("__")}
    for module, names in re.findall(r"from (reactor\._core\S*) c?import (\([^)]*\)|.*)", text):
        if (module, names) != ("reactor._core", "api") and module != "reactor._core.api":
            yield f"{module}: {names}"
    yield from re.findall(r"c?import reactor\._core\S*|\bapi\._\w+", text)
    yield from (
        f".{name}" for name in re.findall(r"(?<!\bself)(?<!\bservice)\.(_\w+)", text) if name in private
    )


@pytest.mark.parametrize("path", FACES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_a_face_uses_only_the_api_and_no_private_member_of_a_loop(path):
    assert list(trespasses(path.read_text())) == []


@pytest.mark.parametrize(
    "line",
    ["from reactor._core.ready cimport Lane", "from reactor._core cimport native", "self._loop._ready"],
)
def test_a_trespass_is_found(line):
    assert list(trespasses(line))


def test_everything_in_the_api_is_documented():
    documented = set(re.findall(r"(?m)(?:^|, )(\w+)(?=,|  )", api.__doc__))
    for path in [*CORE.rglob("*.py"), *CORE.rglob("*.pyi")]:
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
                documented.add(node.name)
    offered = set()
    for node in ast.walk(ast.parse((CORE / "api.py").read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("reactor"):
            offered |= {alias.asname or alias.name for alias in node.names}
        elif isinstance(node, ast.FunctionDef):
            offered.add(node.name)
    assert len(offered) > 50 and {name for name in offered - documented if name[0] != "_"} == set()


class Generators:
    """A new face, on `api` alone. A generator yields a delay, or a file that it wants to read."""

    def __init__(self, loop=None, signals=None):
        self.loop, self.run, self.alive = api.loop_for(loop, signals), None, 0

    def start(self, generator):
        self.alive += 1
        api.Timer(self.loop, lambda timer: self.step(timer, generator)).start(0)

    def step(self, watcher, generator):
        watcher.stop()
        wanted = next(generator, None)
        if wanted is None:
            self.alive -= 1
            if not self.alive:
                self.run.finish()
        elif isinstance(wanted, float):
            api.Timer(self.loop, lambda timer: self.step(timer, generator)).start(wanted)
        else:
            api.Io(self.loop, wanted, lambda io, _: self.step(io, generator)).start(api.READ)

    def serve(self):
        self.run = api.Run(self, descriptors_first=True)
        api.serve(self.loop, self.run)


def test_a_new_face_needs_only_the_api_and_ends_only_its_own_run(loop):
    (near, far), log, face = socket.socketpair(), [], Generators(loop)

    def receive():
        yield near
        log.append(near.recv(10))

    def send():
        yield 0.001
        far.send(b"hello")

    with near, far:
        face.start(receive()), face.start(send())
        loop.call_soon(lambda: (face.serve(), log.append("served"), loop.call_later(0, log.append, "outer")))
        loop.run()
    assert log == [b"hello", "served", "outer"] and isinstance(face.loop, reactor.Loop)
