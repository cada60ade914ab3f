import os
import shlex
import sys

from tests.helpers import output_of


def config(*options):
    return shlex.split(output_of([sys.executable, "-m", "reactor", "config", *options]))


def compile_c(source, target, *flags):
    """CFLAGS carries the sanitizers, when the suite runs under them."""
    extra = shlex.split(os.environ.get("CFLAGS", ""))
    output_of(["cc", "-g", "-Wall", "-Werror", *extra, source, "-o", target, *flags])
    return target


def compile_library(source, target, *flags):
    return compile_c(source, target, "-shared", "-fPIC", *flags)
