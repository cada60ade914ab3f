/* For code that includes <uloop.h>. */
#include <libubox/uloop.h>
