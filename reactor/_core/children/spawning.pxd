from reactor._core.children.plan cimport Plan
from reactor._core.children.table cimport table
from reactor._core.watcher cimport checked_callback

cpdef start_program(loop, Plan plan, streams, on_exit, explain=*, kind=*)
