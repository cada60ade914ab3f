"""The Python face of launch.c."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, strlen
from posix.signal cimport sigaddset, sigemptyset, sigset_t
from posix.types cimport gid_t
from reactor._core.children.plan cimport Plan

cdef extern from "launch.h" nogil:
    ctypedef struct rx_limit:
        int resource
        uint64_t soft_and_hard[2]
    ctypedef struct rx_plan:
        char **paths
        char **argv
        char **env
        const char *cwd
        int stdio[3]
        int *kept
        gid_t *groups
        int kept_count, group_count, process_group, umask
        rx_limit *limits
        int limit_count, death_signal
        long long uid, gid
        bint new_session, take_terminal, keep_ignored
        sigset_t mask, defaulted
    char **environ
    int rx_launch(const rx_plan *plan, const char **step)


cdef void *memory(size_t size, list kept_alive) except NULL:
    kept_alive.append(PyBytes_FromStringAndSize(NULL, size + sizeof(void *)))
    return PyBytes_AS_STRING(kept_alive[-1])


cdef char **c_strings(list texts, list kept_alive) except NULL:
    cdef char **strings = <char **>memory(len(texts) * sizeof(char *), kept_alive)
    kept_alive.append(tuple(texts))
    for index in range(len(texts)):
        strings[index] = PyBytes_AS_STRING(<bytes?>texts[index])
    strings[len(texts)] = NULL
    return strings


cdef char **our_environment(list kept_alive) except NULL:
    """A copy of libc's, which has what `os.putenv` and C code have set too."""
    cdef size_t count = 0, size = 0, index
    while environ and environ[count]:
        size += strlen(environ[count]) + 1
        count += 1
    cdef char **strings = <char **>memory(count * sizeof(char *) + size, kept_alive)
    cdef char *text = <char *>(strings + count + 1)
    for index in range(count):
        size = strlen(environ[index]) + 1
        strings[index] = <char *>memcpy(text, environ[index], size)
        text += size
    strings[count] = NULL
    return strings


cdef fill(sigset_t *signals, numbers):
    sigemptyset(signals)
    for signo in numbers:
        sigaddset(signals, signo)


def launch(Plan wanted not None):
    cdef rx_plan plan
    cdef const char *step
    cdef list alive = [wanted.cwd]
    plan.paths, plan.argv = c_strings(wanted.paths, alive), c_strings(wanted.argv, alive)
    plan.env = our_environment(alive) if wanted.env is None else c_strings(wanted.env, alive)
    plan.cwd = NULL if wanted.cwd is None else PyBytes_AS_STRING(wanted.cwd)
    plan.stdio = wanted.stdio
    plan.kept_count = -1 if wanted.kept is None else len(wanted.kept)
    plan.kept = <int *>memory(max(plan.kept_count, 0) * sizeof(int), alive)
    for index in range(plan.kept_count):
        plan.kept[index] = wanted.kept[index]
    plan.group_count = -1 if wanted.groups is None else len(wanted.groups)
    plan.groups = <gid_t *>memory(max(plan.group_count, 0) * sizeof(gid_t), alive)
    for index in range(plan.group_count):
        plan.groups[index] = wanted.groups[index]
    plan.limit_count, plan.death_signal = len(wanted.limits), wanted.death_signal
    plan.limits = <rx_limit *>memory(plan.limit_count * sizeof(rx_limit), alive)
    for index in range(plan.limit_count):
        plan.limits[index].resource, (soft, hard) = wanted.limits[index]
        plan.limits[index].soft_and_hard[0], plan.limits[index].soft_and_hard[1] = soft, hard
    plan.process_group, plan.umask, plan.uid, plan.gid = wanted.process_group, wanted.umask, wanted.uid, wanted.gid
    plan.new_session, plan.take_terminal = wanted.new_session, wanted.take_terminal
    plan.keep_ignored = wanted.defaulted is not None
    fill(&plan.mask, wanted.mask)
    fill(&plan.defaulted, wanted.defaulted or ())
    with nogil:
        result = rx_launch(&plan, &step)
    return result, step.decode()
