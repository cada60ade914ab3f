"""The Python face of launch.c."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free

cdef extern from "launch.h" nogil:
    int rx_launch(const char *path, char **argv, char **env, const char *cwd, const int *stdio,
                  int group, bint new_session)


def launch(bytes path, list argv, list env, bytes cwd, list descriptors, int group, bint new_session):
    cdef int[3] stdio = descriptors
    cdef bytes text
    cdef const char *c_path = path
    cdef const char *c_cwd = NULL
    if cwd is not None:
        c_cwd = cwd
    cdef char **strings = <char **>PyMem_Calloc(len(argv) + len(env) + 2, sizeof(char *))
    cdef char **c_env = strings + len(argv) + 1
    if not strings:
        raise MemoryError
    try:
        for index, text in enumerate(argv):
            strings[index] = <char *>text
        for index, text in enumerate(env):
            c_env[index] = <char *>text
        with nogil:
            result = rx_launch(c_path, strings, c_env, c_cwd, stdio, group, new_session)
        return result
    finally:
        PyMem_Free(strings)
