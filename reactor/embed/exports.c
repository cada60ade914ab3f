#include <Python.h>

#include "exports.h"

bool uloop_cancelled;
bool uloop_handle_sigchld = true;
uloop_fd_handler uloop_fd_set_cb;

int64_t (*rx_implementation)(enum rx_function function, void *subject, int64_t number);

static int64_t call(enum rx_function function, void *subject, int64_t number)
{
    if (!rx_implementation) {
        fputs("reactor: a uloop function was called before reactor.embed.export_uloop()\n", stderr);
        return -1;
    }
    /* A library's destructor may tidy up after Python has gone, and the loop with it. */
    return Py_IsInitialized() ? rx_implementation(function, subject, number) : -1;
}

int uloop_init(void) { return call(RX_INIT, NULL, 0); }
void uloop_done(void) { call(RX_DONE, NULL, 0); }
int uloop_run_timeout(int msecs) { return call(RX_RUN_TIMEOUT, NULL, msecs); }
bool uloop_cancelling(void) { return call(RX_CANCELLING, NULL, 0) > 0; }
int uloop_get_next_timeout(void) { return call(RX_GET_NEXT_TIMEOUT, NULL, 0); }

int uloop_fd_add(struct uloop_fd *u, unsigned int flags) { return call(RX_FD_ADD, u, flags); }
int uloop_fd_delete(struct uloop_fd *u) { return call(RX_FD_DELETE, u, 0); }

int uloop_timeout_add(struct uloop_timeout *t) { return call(RX_TIMEOUT_ADD, t, 0); }
int uloop_timeout_set(struct uloop_timeout *t, int msecs) { return call(RX_TIMEOUT_SET, t, msecs); }
int uloop_timeout_cancel(struct uloop_timeout *t) { return call(RX_TIMEOUT_CANCEL, t, 0); }
int uloop_timeout_remaining(struct uloop_timeout *t) { return call(RX_TIMEOUT_REMAINING, t, 0); }
int64_t uloop_timeout_remaining64(struct uloop_timeout *t) { return call(RX_TIMEOUT_REMAINING64, t, 0); }

int uloop_process_add(struct uloop_process *p) { return call(RX_PROCESS_ADD, p, 0); }
int uloop_process_delete(struct uloop_process *p) { return call(RX_PROCESS_DELETE, p, 0); }

int uloop_interval_set(struct uloop_interval *i, unsigned int msecs) { return call(RX_INTERVAL_SET, i, msecs); }
int uloop_interval_cancel(struct uloop_interval *i) { return call(RX_INTERVAL_CANCEL, i, 0); }
int64_t uloop_interval_remaining(struct uloop_interval *i) { return call(RX_INTERVAL_REMAINING, i, 0); }

int uloop_signal_add(struct uloop_signal *s) { return call(RX_SIGNAL_ADD, s, 0); }
int uloop_signal_delete(struct uloop_signal *s) { return call(RX_SIGNAL_DELETE, s, 0); }
