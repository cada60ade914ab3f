/* Between the exported uloop_* symbols and _abi.pyx, which implements them. */
#ifndef REACTOR_EXPORTS_H
#define REACTOR_EXPORTS_H

#include "reactor_uloop.h"

enum rx_function {
    RX_INIT, RX_DONE, RX_RUN_TIMEOUT, RX_CANCELLING, RX_GET_NEXT_TIMEOUT,
    RX_FD_ADD, RX_FD_DELETE,
    RX_TIMEOUT_ADD, RX_TIMEOUT_SET, RX_TIMEOUT_CANCEL, RX_TIMEOUT_REMAINING, RX_TIMEOUT_REMAINING64,
    RX_PROCESS_ADD, RX_PROCESS_DELETE,
    RX_INTERVAL_SET, RX_INTERVAL_CANCEL, RX_INTERVAL_REMAINING,
    RX_SIGNAL_ADD, RX_SIGNAL_DELETE,
};

/* Null until export_uloop(). Takes the GIL by itself. */
extern int64_t (*rx_implementation)(enum rx_function function, void *subject, int64_t number);

#endif
