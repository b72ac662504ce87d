"""What one API process holds in memory. All of it can be rebuilt from the stores."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

from ..contract.errors import Unavailable
from ..store import counters, keys
from ..store.answering import Outdated
from ..store.keys import Caller
from ..store.loading import Loaded, Loader
from ..store.stores import Stores
from .batching import Batcher
from .latest import Latest
from .meter import Meter
from .overview import Surveyor
from .streams import Streams

Result = TypeVar("Result")
TRIES = 4


class Runtime:
    def __init__(self, stores: Stores) -> None:
        self.stores, self.settings, self.sql = stores, stores.settings, stores.sql
        self.loader, self.batcher, self.meter = Loader(stores.sql), Batcher(), Meter(stores)
        # Frames have threads of their own, so that a store which hangs cannot take them all.
        readers = ThreadPoolExecutor(16, "sql")
        self._pixel_threads, self._redis_threads = ThreadPoolExecutor(None, "pixels"), ThreadPoolExecutor(32, "redis")
        self.learners = Latest[Loaded](self.loader.load, readers, self.settings.stale_after)
        self.callers = Latest[Caller](self._identify, readers, self.settings.stale_after)
        self.streams, self.surveyor = Streams(stores, readers), Surveyor(stores, self.meter)
        self.query_turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """By learner. Two queries at once would pick the same frames, and one would have to start again."""
        self.uploads = 0

    @contextmanager
    def place_in_queue(self) -> Iterator[None]:
        if self.uploads >= self.settings.max_waiting_requests:
            self.meter.count(counters.OVERLOAD)
            raise Unavailable("Too many frames are waiting. Send this one again shortly, or lower the frame rate.")
        self.uploads += 1
        try:
            yield
        finally:
            self.uploads -= 1

    async def compute(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._pixel_threads, work)

    async def in_redis(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._redis_threads, work)

    async def with_learner(self, name: str, work: Callable[[Loaded], Result]) -> Result:
        """Runs store work on the learner as it now is, and again if a promotion came between."""
        for _ in range(TRIES):
            with suppress(Outdated):
                return await run_in_threadpool(work, await self.learners.fresh(name))
        raise Unavailable("The learner is changing its model version. Try again shortly.")

    def _identify(self, key_digest: str, _: Caller | None) -> Caller:
        with self.sql.read() as session:
            return keys.identify(session, key_digest)
