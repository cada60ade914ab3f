"""`reactor config`: what a C compiler needs to build against reactor's uloop."""

import argparse
import shlex
from pathlib import Path

from reactor.embed import _abi, include_dir


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cflags", action="store_true", help="print the flags for compiling")
    parser.add_argument("--libs", action="store_true", help="print the flags for linking")
    parser.add_argument("--pkgconfigdir", action="store_true", help="print the directory of reactor.pc")
    parser.set_defaults(run=lambda options: _run(parser, options))


def _run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if options.pkgconfigdir:
        return print(Path(include_dir()).with_name("pkgconfig"))
    if not options.cflags and not options.libs:
        parser.error("give --cflags, --libs or both")
    library = Path(_abi.__file__)
    cflags = [f"-I{include_dir()}"]
    libs = [f"-L{library.parent}", f"-l:{library.name}", f"-Wl,-rpath,{library.parent}"]
    print(shlex.join(cflags * options.cflags + libs * options.libs))
