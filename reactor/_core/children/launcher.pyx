"""The Python face of launch.c."""

from array import array

from posix.signal cimport sigaddset, sigemptyset, sigset_t
from posix.types cimport gid_t

cdef extern from "launch.h" nogil:
    ctypedef struct rx_plan:
        char **paths
        char **argv
        char **env
        const char *cwd
        int stdio[3]
        int *kept
        gid_t *groups
        int kept_count, group_count, process_group, umask
        long long uid, gid
        bint new_session, take_terminal, keep_ignored
        sigset_t mask, defaulted
    char **environ
    int rx_launch(const rx_plan *plan, const char **step)


cdef void *c_array(str code, values, list kept_alive) except? NULL:
    kept_alive.append(array(code, [*values, 0]))
    return <void *><size_t>kept_alive[-1].buffer_info()[0]


cdef char **c_strings(texts, list kept_alive) except? NULL:
    cdef bytes text
    kept_alive.append(list(texts))
    return <char **>c_array("L", [<size_t><char *>text for text in kept_alive[-1]], kept_alive)


cdef list our_environment():
    """libc's, which has what `os.putenv` and C code have set too."""
    found = []
    while environ and environ[len(found)]:
        found.append(<bytes>environ[len(found)])
    return found


cdef fill(sigset_t *signals, numbers):
    sigemptyset(signals)
    for signo in numbers:
        sigaddset(signals, signo)


def launch(wanted):
    cdef rx_plan plan
    cdef const char *step
    cdef bytes cwd = wanted.cwd
    cdef list alive = []
    plan.paths, plan.argv = c_strings(wanted.paths, alive), c_strings(wanted.argv, alive)
    plan.env = c_strings(our_environment() if wanted.env is None else wanted.env, alive)
    plan.cwd = NULL if cwd is None else <char *>cwd
    plan.stdio = wanted.stdio
    plan.kept = <int *>c_array("i", wanted.kept or (), alive)
    plan.kept_count = -1 if wanted.kept is None else len(wanted.kept)
    plan.groups = <gid_t *>c_array("I", wanted.groups or (), alive)
    plan.group_count = -1 if wanted.groups is None else len(wanted.groups)
    plan.process_group, plan.umask, plan.uid, plan.gid = wanted.process_group, wanted.umask, wanted.uid, wanted.gid
    plan.new_session, plan.take_terminal = wanted.new_session, wanted.take_terminal
    plan.keep_ignored = wanted.defaulted is not None
    fill(&plan.mask, wanted.mask)
    fill(&plan.defaulted, wanted.defaulted or ())
    with nogil:
        result = rx_launch(&plan, &step)
    return result, step.decode()
