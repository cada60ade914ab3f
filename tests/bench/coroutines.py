"""asyncio's scheduling, with no I/O."""

import asyncio
from time import perf_counter_ns

from tests.bench.peers import AIO_TARGETS, ASYNCIO_LOOPS, asyncio_loop
from tests.bench.registry import Workload

TASKS, STEPS = 100, 500

switch = Workload("switch", "sleep(0) among 100 tasks", "ns", AIO_TARGETS)
churn = Workload("churn", "call_later, sleep(0) and cancel, as a timeout does", "ns", AIO_TARGETS[:1])


def time_tasks(name, work):
    async def main():
        began = perf_counter_ns()
        await asyncio.gather(*[work() for _ in range(TASKS)])
        return (perf_counter_ns() - began) / (TASKS * STEPS)

    return asyncio_loop(name).run_until_complete(main())


@switch.by(*ASYNCIO_LOOPS)
def _(name):
    async def work():
        for _ in range(STEPS):
            await asyncio.sleep(0)

    return time_tasks(name, work)


@churn.by(*ASYNCIO_LOOPS)
def _(name):
    async def work():
        call_later = asyncio.get_running_loop().call_later
        for _ in range(STEPS):
            timeout = call_later(60, print)
            await asyncio.sleep(0)
            timeout.cancel()

    return time_tasks(name, work)
