# contextvars without the lookups. _context.pyi says the same to mypy.
cdef extern from "Python.h":
    object copy_context "PyContext_CopyCurrent"()
    int enter_context "PyContext_Enter"(object context) except -1
    int exit_context "PyContext_Exit"(object context) except -1
