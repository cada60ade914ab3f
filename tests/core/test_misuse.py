"""Nothing that Python code can do may crash the interpreter."""

import contextlib
import copy
import gc
import importlib
import itertools
import pkgutil
import warnings

import pytest

import reactor
from reactor import Child, Io, Loop, Signal, Timer
from tests.helpers import nothing


def compiled_classes():
    modules = [
        m.name for m in pkgutil.walk_packages(reactor.__path__, "reactor.") if "__main__" not in m.name
    ]
    for name in modules:
        with contextlib.suppress(ImportError):  # An extra is not installed.
            for value in vars(importlib.import_module(name)).values():
                if isinstance(value, type) and value.__module__ == name and "__pyx_vtable__" in vars(value):
                    yield value


def test_objects_that_were_never_initialised_raise():
    warnings.simplefilter("ignore")
    tried = 0
    for cls in compiled_classes():
        for name, arguments in itertools.product(dir(cls), [(), (None,), (0,), (None, None), (None, 1)]):
            if name.startswith("__") or name.startswith(("uloop_run", "run_forever")):
                continue
            tried += 1
            with contextlib.suppress(Exception):
                getattr(cls.__new__(cls), name)(*arguments)
            with contextlib.suppress(Exception):
                setattr(cls.__new__(cls), name, *arguments)
            with contextlib.suppress(Exception):
                repr(cls.__new__(cls))
    gc.collect()
    assert tried > 500


def test_a_subclass_that_forgets_super_init_is_told():
    class Forgetful(Timer):
        def __init__(self):
            pass

    with pytest.raises(RuntimeError, match="__init__ was not called"):
        Forgetful().start(1)


@pytest.mark.parametrize(
    "make",
    [
        lambda loop, callback: Io(loop, 0, callback),
        lambda loop, callback: Timer(loop, callback),
        lambda loop, callback: Signal(loop, 10, callback),
        lambda loop, callback: Child(loop, 1, callback),
    ],
)
def test_a_watcher_needs_a_loop_and_a_callable(loop, make):
    with pytest.raises(TypeError, match="callable, not int"):
        make(loop, 5)
    with pytest.raises(TypeError, match="Loop, not NoneType"):
        make(None, nothing)
    watcher = make(loop, nothing)
    with pytest.raises(TypeError, match="callable"):
        watcher.callback = None
    with pytest.raises(ValueError, match="-128 to 127"):
        watcher.priority = 500
    with pytest.raises(TypeError):
        copy.copy(watcher)
    assert (watcher.callback, watcher.priority) == (nothing, 0)


def test_nothing_live_can_be_initialised_again(loop):
    timer = Timer(loop, nothing).start(0)
    with Loop() as other, pytest.raises(RuntimeError, match="active"):
        timer.__init__(other, nothing)
    with pytest.raises(RuntimeError, match="only once"):
        loop.__init__()
    assert loop.run_once() == 1


def test_an_unknown_strategy_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'socketpair'.*not 'kqueue'"):
        Loop("kqueue")


def test_watchers_can_be_subclassed_and_given_a_new_callback(loop):
    class Counter(Timer):
        def __init__(self, loop):
            super().__init__(loop, pytest.fail)
            self.count = 0

    counter = Counter(loop).start(0)
    counter.callback = lambda timer: setattr(timer, "count", 1)
    loop.run()
    assert counter.count == 1


def test_runs_nested_without_end_raise_recursion_error(loop):
    def nest():
        loop.call_soon(nest)
        loop.run()

    with pytest.raises(RecursionError):
        nest()


def test_a_finalizer_may_use_the_loop_as_it_closes(loop):
    errors = []

    class Meddler:
        def __call__(self, timer):
            pass

        def __del__(self):
            errors.append(pytest.raises(RuntimeError, Timer, loop, nothing))

    for _ in range(3):
        Timer(loop, Meddler()).start(1)
    loop.close()
    assert len(errors) == 3


def test_a_long_queue_is_freed_without_recursion():
    loop = Loop()
    for _ in range(300_000):
        loop.call_soon(nothing)
    with pytest.warns(ResourceWarning):
        del loop
        gc.collect()


def test_a_long_queue_is_freed_without_recursion_if_the_loop_is_never_closed():
    class Careless(Loop):
        def __del__(self):
            pass

    loop = Careless()
    for _ in range(1_000_000):
        loop.call_soon(nothing)
    del loop
    assert gc.collect() > 0


def test_a_finalizer_between_two_callbacks_may_stop_the_second(loop):
    class Session:
        def work(self):
            pass

        def __del__(self):
            timeout.stop()

    timeout = Timer(loop, pytest.fail).start(0, repeat=1)
    loop.call_soon(Session().work)
    assert loop.run_once(0) == 1 and not loop.describe()
