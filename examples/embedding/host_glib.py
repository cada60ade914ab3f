"""GLib's main loop as the host. With PyGObject, the call is `GLib.unix_fd_add_full`."""

import ctypes

import guest

G_IO_IN = 1
glib = ctypes.CDLL("libglib-2.0.so.0")
glib.g_main_loop_new.restype = ctypes.c_void_p
host = ctypes.c_void_p(glib.g_main_loop_new(None, False))


def on_readable(fd: int, condition: int, data: int | None) -> bool:
    more = guest.serve(loop)
    if not more:
        glib.g_main_loop_quit(host)
    return more


with guest.start() as loop:
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_void_p)(on_readable)
    glib.g_unix_fd_add(loop.fileno(), G_IO_IN, callback, None)
    glib.g_main_loop_run(host)
