from reactor._core.signals.source cimport SignalWatcher

cdef class Signal(SignalWatcher):
    cdef object _backlog
