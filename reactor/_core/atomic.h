/* In a build with REACTOR_CHECKED, running any Python code inside `atomically` is fatal, on any thread. */
#include <Python.h>

#ifdef REACTOR_CHECKED
static _PyFrameEvalFunction rx_usual_evaluator;

static PyObject *rx_refuse_frame(PyThreadState *thread, struct _PyInterpreterFrame *frame, int throwing)
{
    Py_FatalError("Python code ran inside `atomically`");
}

static inline void rx_forbid_python(int forbidden)
{
    PyInterpreterState *interpreter = PyInterpreterState_Get();
    if (forbidden)
        rx_usual_evaluator = _PyInterpreterState_GetEvalFrameFunc(interpreter);
    _PyInterpreterState_SetEvalFrameFunc(interpreter, forbidden ? rx_refuse_frame : rx_usual_evaluator);
}
#define RX_IS_CHECKED 1
#else
#define rx_forbid_python(forbidden) ((void)0)
#define RX_IS_CHECKED 0
#endif
