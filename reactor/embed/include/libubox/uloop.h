/* For code that includes <libubox/uloop.h>. */
#include "../uloop.h"
