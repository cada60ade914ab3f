/* A C program as the host: it embeds Python, and polls the loop from its own libevent base.
 *
 *   cc host_libevent.c -o host $(python3-config --embed --cflags --ldflags) -levent_core
 *   PYTHONPATH=.:/where/reactor/is/installed ./host
 */
#include <Python.h>
#include <event2/event.h>

static PyObject *guest, *loop;
static struct event_base *base;

static PyObject *checked(PyObject *result)
{
    if (!result) {
        PyErr_Print();
        exit(1);
    }
    return result;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *more = checked(PyObject_CallMethod(guest, "serve", "O", loop));
    if (more == Py_False)
        event_base_loopbreak(base);
    Py_DECREF(more);
    PyGILState_Release(gil);
}

int main(void)
{
    Py_Initialize();
    guest = checked(PyImport_ImportModule("guest"));
    loop = checked(PyObject_CallMethod(guest, "start", NULL));

    base = event_base_new();
    struct event *readable = event_new(base, PyObject_AsFileDescriptor(loop), EV_READ | EV_PERSIST, on_readable, NULL);
    event_add(readable, NULL);
    Py_BEGIN_ALLOW_THREADS
    event_base_dispatch(base);
    Py_END_ALLOW_THREADS
    event_free(readable);
    event_base_free(base);

    Py_DECREF(checked(PyObject_CallMethod(loop, "close", NULL)));
    return Py_FinalizeEx() ? 1 : 0;
}
