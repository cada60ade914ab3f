# CPython without the lookups. _context.pyi says the same to mypy.
cdef extern from "Python.h":
    """
    static inline PyObject *rx_copy_context_if_used(void)
    {
        PyObject *current = PyThreadState_Get()->context;
        return current && PyObject_Length(current) ? PyContext_Copy(current) : Py_NewRef(Py_None);
    }
    #define rx_code_of(found) Py_NewRef(PyFunction_Check(found) ? PyFunction_GET_CODE(found) : Py_None)
    """
    object code_of "rx_code_of"(object found)  # Reading `__code__` would call every audit hook.
    object copy_context_if_used "rx_copy_context_if_used"()
    object call_with "PyObject_Call"(object function, tuple arguments, dict keywords)
    object copy_context "PyContext_CopyCurrent"()
    object new_context "PyContext_New"()
    void hide_from_collector "PyObject_GC_UnTrack"(object handle)
    void show_to_collector "PyObject_GC_Track"(object handle)
    int enter_context "PyContext_Enter"(object context) except -1
    int exit_context "PyContext_Exit"(object context) except -1
