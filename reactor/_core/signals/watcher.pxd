from reactor._core.signals.source cimport SignalWatcher, signals_of

cdef class Signal(SignalWatcher):
    cdef object _backlog
