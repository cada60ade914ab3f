"""The stock asyncio loop as the host."""

import asyncio

import guest


async def main() -> None:
    host, finished = asyncio.get_running_loop(), asyncio.Event()
    with guest.start() as loop:
        host.add_reader(loop.fileno(), lambda: None if guest.serve(loop) else finished.set())
        await finished.wait()
        host.remove_reader(loop.fileno())


asyncio.run(main())
