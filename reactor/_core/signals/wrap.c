/* Wraps a built-in function in place, so that names which were imported earlier lead to the wrapper too.
 *
 * The function gets a definition that names no calling convention. That turns off every short cut to
 * its C code, and leaves only the object's `vectorcall`, which we replace. The C code's address stays in
 * the definition, because the function's hash is made from it, and `os.supports_fd` is a set. */
#include <Python.h>

#include "signals.h"

typedef struct {
    PyMethodDef definition;
    PyObject *wrapper, *plain;
    bool starts_program;
} wrapping;

static PyObject *call(PyObject *function, PyObject *const *arguments, size_t count, PyObject *names)
{
    wrapping *how = (wrapping *)((PyCFunctionObject *)function)->m_ml;
    if (Py_IsInitialized())
        return PyObject_Vectorcall(how->wrapper, arguments, count, names);
    /* Late in Python's shutdown, the modules that a wrapper needs are empty. A finaliser may still start a program. */
    if (how->starts_program)
        rx_last_window(1);
    PyObject *result = PyObject_Vectorcall(how->plain, arguments, count, names);
    if (how->starts_program)
        rx_last_window(-1);
    return result;
}

static bool is_wrappable(PyObject *function)
{
    /* No flags means that it is wrapped already, by another copy of this module. */
    return PyCFunction_CheckExact(function) && PyCFunction_GetFlags(function);
}

PyObject *rx_plain(PyObject *function)
{
    PyCFunctionObject *builtin = (PyCFunctionObject *)function;
    if (!is_wrappable(function))
        return Py_NewRef(function);
    return PyCFunction_NewEx(builtin->m_ml, builtin->m_self, builtin->m_module);
}

int rx_wrap(PyObject *function, PyObject *wrapper, int starts_program)
{
    PyCFunctionObject *builtin = (PyCFunctionObject *)function;
    if (!is_wrappable(function))
        return false;
    PyObject *plain = rx_plain(function);
    wrapping *how = plain ? PyMem_RawMalloc(sizeof *how) : NULL; /* It lives as long as the process. */
    if (!how) {
        Py_XDECREF(plain);
        PyErr_NoMemory();
        return -1;
    }
    *how = (wrapping){*builtin->m_ml, Py_NewRef(wrapper), plain, starts_program};
    how->definition.ml_flags = 0;
    builtin->m_ml = &how->definition;
    builtin->vectorcall = call;
    return true;
}
