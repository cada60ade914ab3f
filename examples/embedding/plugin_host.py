"""Shares one loop with the C code of plugin.c: `python plugin_host.py ./plugin.so`."""

import ctypes
import os
import sys

import reactor.embed
from reactor import uloop

reactor.embed.export_uloop()  # Before any library that uses uloop is loaded.
plugin = ctypes.CDLL(sys.argv[1])
reader, writer = os.pipe()
words = ["one", "two"]


def on_timeout(timeout: uloop.UloopTimeout) -> None:
    if words:
        print("Python wrote", words[0], flush=True)
        os.write(writer, words.pop(0).encode())
        uloop.uloop_timeout_set(timeout, 20)
    else:
        os.close(writer)


uloop.uloop_init()
if plugin.plugin_start(reader):
    sys.exit("the plug-in did not start")
uloop.uloop_timeout_set(uloop.UloopTimeout(cb=on_timeout), 0)
uloop.uloop_run()
print("C ended the run")
uloop.uloop_done()
