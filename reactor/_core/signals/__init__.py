"""Signals. Start with the table of states in claims.py.

A signal is *held* while a loop watches it or the program has reserved it. The *guard* is our one signal
handler. A *window* is one call that starts a program, during which its thread has the program's own mask. A
*channel* is the way by which signals reach one loop.

claims.py      Who holds each signal, and so whether it is blocked or guarded
threads.py     Whether some thread has missed a block
wrappers.py    The window, and the other built-in functions through which a block would show
source.py      One loop's side, from its channel to its watchers
wakeup.py      Ends a loop's wait for a handler of the program's own
pools.py       Our own threads, which block everything while they are idle
channel.c      Channels
guard.c        The guard, and the dispositions that it replaces
masks.c        Each thread's two masks
wrap.c         How a built-in function is changed in place
kernel.pyx     Python's way to those four, which kernel.pyi documents
"""
