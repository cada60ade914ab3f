"""Runs setup.py so that each line of a compiled module records that it ran. Run it in a copy of the tree.

Cython's own tracing calls a Python tracer, which may not run inside the engine's atomic sections, and whose
data dies with a process that execs or is killed. So its trace points are kept, and each is rewritten to store
one byte in a file that every process maps.
"""

import json
import re
import runpy
import sys
from pathlib import Path

import Cython.Build

# For each module: NAME.lines lists a source and a line for each byte of NAME.hits.
COUNTS = Path("counts")

# Cython quotes each statement under its position, which is the only thing that names the file.
_POSITION_OR_TRACE = re.compile(r'/\* "([^"\n]+)":(\d+)$|^ *__Pyx_TraceLine\((\d+),.*$', re.MULTILINE)
_RECORDER = """
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static char unrecorded_lines[%(size)d], *line_hits = unrecorded_lines;

__attribute__((constructor)) static void map_line_hits(void)
{
    int fd = open(%(path)s, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    char *shared = mmap(0, %(size)d, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared != MAP_FAILED)
        line_hits = shared;
    close(fd);
}
"""


def instrument(module, generated):
    text = generated.read_text()
    if "map_line_hits" in text:  # Cython found it up to date.
        return
    places, position = {}, ("", "")

    def rewrite(match):
        nonlocal position
        if match[1]:
            position = match[1], match[2]
        elif position[0].startswith("reactor/") and position[1] == match[3]:
            index = places.setdefault((position[0], int(match[3])), len(places))
            return f"line_hits[{index}] = 1; {match[0]}"  # The macro is empty, but it uses a label.
        return match[0]

    text = _POSITION_OR_TRACE.sub(rewrite, text)
    hits = (COUNTS / f"{module}.hits").resolve()
    hits.write_bytes(bytes(len(places)))
    hits.with_suffix(".lines").write_text(json.dumps(list(places)))
    recorder = _RECORDER % {"size": len(places), "path": json.dumps(str(hits))}
    python_h = '#include "Python.h"\n'  # It has to come before any system header.
    generated.write_text(text.replace(python_h, python_h + recorder, 1))


def main():
    plain_cythonize = Cython.Build.cythonize

    def cythonize(extensions, compiler_directives, **options):
        directives = compiler_directives | {"linetrace": True}
        extensions = plain_cythonize(extensions, compiler_directives=directives, **options)
        for extension in extensions:
            instrument(extension.name, Path(extension.sources[0]))
        for counts in COUNTS.iterdir():
            if counts.stem not in {extension.name for extension in extensions}:
                counts.unlink()
        return extensions

    COUNTS.mkdir(exist_ok=True)
    Cython.Build.cythonize = cythonize
    sys.argv = ["setup.py", "-q", "build_ext", "--inplace"]
    runpy.run_path("setup.py", run_name="__main__")


if __name__ == "__main__":
    main()
