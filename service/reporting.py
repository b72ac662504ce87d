"""Tells the other processes, through Redis, what this one has counted and that it is alive."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from redis import RedisError

from ..contract.overview import Process
from ..contract.values import now
from ..models.engine import best_device
from ..store import presence
from .runtime import Runtime

REPORT_SECONDS = 0.5


@asynccontextmanager
async def reporting(runtime: Runtime) -> AsyncIterator[None]:
    task = asyncio.create_task(_report_for_ever(runtime))
    try:
        yield
    finally:
        task.cancel()
        with suppress(RedisError, TimeoutError):
            await asyncio.wait_for(runtime.meter.flush(), 1)


async def _report_for_ever(runtime: Runtime) -> None:
    name, device, announced, next_beat = presence.process_name(os.getpid()), best_device().type, None, 0.0
    while True:
        with suppress(RedisError):
            waiting, streams = load = runtime.uploads, runtime.streams.open
            if load != announced or time.monotonic() > next_beat:
                me = Process(name=name, role="api", device=device, waiting=waiting, streams=streams, seen_at=now())
                await asyncio.to_thread(presence.announce, runtime.stores, me)
                announced, next_beat = load, time.monotonic() + presence.BEAT_SECONDS
            await runtime.meter.flush()
        await asyncio.sleep(REPORT_SECONDS)
