/* For code that includes <libubox/uloop.h>. libubox's other headers need its own uloop.h, which has the
 * same layout as ours, so that one is used wherever it is installed. */
#if defined __has_include_next
#if __has_include_next(<libubox/uloop.h>)
#define REACTOR_HAS_LIBUBOX
#endif
#endif

#ifdef REACTOR_HAS_LIBUBOX
#pragma GCC system_header
#include_next <libubox/uloop.h>
#else
#include "../reactor_uloop.h"
#endif
