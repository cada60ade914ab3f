"""Compiles every module that has a `.pxd` file beside it, and every `.pyx` file."""

import gc
import os
import shlex
import time
from itertools import count
from pathlib import Path
from sysconfig import get_config_var

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

PACKAGE = Path("reactor")
HEADERS = sorted(PACKAGE.rglob("*.h"))
C_SOURCES = {
    "reactor._core.signals.kernel": sorted(map(str, PACKAGE.glob("_core/signals/*.c"))),
    "reactor._core.children.launcher": ["reactor/_core/children/launch.c"],
    "reactor.embed._abi": ["reactor/embed/exports.c"],
}
# A busy loop spends no time in these, and -Og compiles them in half the time of -O2.
COLD = (
    "reactor._core.atomic",
    "reactor._core.children.",
    "reactor._core.reports",
    "reactor._core.signals.claims",
    "reactor._core.signals.reservation",
    "reactor._core.signals.threads",
    "reactor._core.signals.watcher",
    "reactor._core.signals.wrappers",
    "reactor._core.timers.virtual",
    "reactor.aio._pipes",
    "reactor.aio._subprocess",
    "reactor.aio._tls",
    "reactor.event._base",
    "reactor.service._stream.idleness",
    "reactor.service._stream.linger",
    "reactor.uloop._defaults",
)
FLAGS = ["-g0", "-fno-plt", "-fvisibility=hidden", "-Wno-array-bounds"]
FLAGS += shlex.split(os.environ.get("CFLAGS", ""))  # Once more, so that the builder's choices win.
if "-DREACTOR_CHECKED" not in FLAGS:
    FLAGS.insert(0, "-DNDEBUG")  # Python's own flags have it, but setuptools drops those when CFLAGS is set.
DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,  # Annotations are for mypy. C types come from the .pxd files.
    "infer_types": True,
    "nonecheck": True,  # A half-built object raises instead of crashing.
    "auto_pickle": False,
    "binding": False,
    "embedsignature": True,
    "embedsignature.format": "clinic",
}


class IncrementalBuild(build_ext):
    """Builds on every core, and keeps an editable install's objects for the next build."""

    def run(self) -> None:
        self.parallel, self.finished = os.cpu_count(), count(1)
        if self.inplace:
            self.build_lib, self.build_temp = "build/inplace", "build/objects"
            current = {self.get_ext_fullpath(extension.name) for extension in self.extensions}
            for built in PACKAGE.rglob(f"*{get_config_var('EXT_SUFFIX')}"):
                if str(built.resolve()) not in map(os.path.realpath, current):
                    built.unlink()  # It would hide a module that is no longer compiled.
        self.translate()
        super().run()

    def translate(self) -> None:
        """Here, and not before `setup`, so that pip does not wait for it when it only wants the metadata."""
        translated = cythonize(
            self.extensions,
            nthreads=os.cpu_count(),
            build_dir="build/c",
            quiet=True,
            compiler_directives=DIRECTIVES,
            # Modules import C names for mypy's sake only. Cython has them from the .pxd files.
            compile_time_env={"TYPE_CHECKING": False},
        )
        for ours, theirs in zip(self.extensions, translated, strict=True):
            ours.sources, ours.depends = theirs.sources, theirs.depends
        # The largest first, so that no core is left with one of them at the end.
        self.extensions.sort(key=lambda each: os.path.getsize(each.sources[0]), reverse=True)

    def build_extension(self, extension: Extension) -> None:
        began = time.time()
        super().build_extension(extension)
        number = next(self.finished)
        if os.path.getmtime(self.get_ext_fullpath(extension.name)) >= began:
            print(f"[{number:2}/{len(self.extensions)}] Compiled {extension.name}\n", end="", flush=True)


def extension(source: Path) -> Extension:
    name = ".".join(source.with_suffix("").parts)
    return Extension(
        name,
        [str(source), *C_SOURCES.get(name, [])],
        depends=[str(header) for header in HEADERS],
        include_dirs=sorted({str(header.parent) for header in HEADERS if header.parent.name != "libubox"}),
        extra_compile_args=["-Og" if name.startswith(COLD) else "-O2", *FLAGS],
    )


gc.set_threshold(200_000)  # Cython's trees live long, and scanning them takes a seventh of its time.

if __name__ == "__main__":  # From Python 3.14, each of Cython's workers imports this file.
    sources = [path for path in PACKAGE.rglob("*.py") if path.with_suffix(".pxd").exists()]
    setup(
        packages=[*find_packages(include=["reactor*"], exclude=["*.plugin"]), "pytest_reactor"],
        package_dir={"reactor": "reactor", "pytest_reactor": "reactor/testing/plugin"},
        cmdclass={"build_ext": IncrementalBuild},
        ext_modules=[extension(source) for source in sorted([*sources, *PACKAGE.rglob("*.pyx")])],
    )
