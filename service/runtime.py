"""What one API process holds in memory. All of it can be rebuilt from the stores."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

import torch
from starlette.concurrency import run_in_threadpool

from ..contract.errors import NotFound, Unavailable
from ..store import keys
from ..store.answering import Outdated
from ..store.keys import Caller
from ..store.loading import Loaded, Loader, Version
from ..store.stores import Stores
from .admission import Admission
from .batching import Batcher
from .keeping import Keeper
from .latest import Latest
from .meter import Meter
from .overview import Surveyor
from .seeing import Sighting, see
from .streams import Streams

Result = TypeVar("Result")
TRIES = 4
LOOK_AHEAD_SECONDS = 0.5
SEEN_AT_ONCE, KEPT_AT_ONCE = 16, 64
# More would only queue for the interpreter's lock. The engine has threads of its own for the other cores.
MOST_THREADS = 8


class Runtime:
    def __init__(self, stores: Stores) -> None:
        self.stores, self.settings, self.sql = stores, stores.settings, stores.sql
        self.loader, self.meter = Loader(stores.sql, serves=True), Meter(stores)
        self.admission = Admission(self.settings.max_waiting_requests, self.meter)
        # Frames have threads of their own, so that a store which hangs cannot take them all.
        readers = ThreadPoolExecutor(16, "sql")
        seeing = partial(see, max_pixels=self.settings.max_pixels)
        self.seeing = Batcher[Sighting, Sighting](
            "seeing", seeing, min(torch.get_num_threads(), MOST_THREADS), SEEN_AT_ONCE
        )
        self.keeping = Batcher[Sighting, Sighting]("keeping", Keeper(stores).keep, 1, KEPT_AT_ONCE)
        self.learners = Latest[Loaded](self.loader.load, readers, self.settings.stale_after)
        self.callers = Latest[Caller](self._identify, readers, self.settings.stale_after)
        self.streams, self.surveyor = Streams(stores, readers), Surveyor(stores, self.meter)
        self.query_turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """By learner. Two queries at once would pick the same frames, and one would have to start again."""

    @property
    def uploads(self) -> int:
        return self.admission.taken

    async def compile_ahead(self) -> None:
        """For ever. Compiling takes seconds, and a training spends those calibrating before it promotes."""
        held: list[Version] = []
        while True:
            with suppress(Unavailable, NotFound):
                serving = {loaded.learner.id for loaded in self.learners.values()}
                held[:] = await asyncio.to_thread(self.loader.coming_versions, serving)
            await asyncio.sleep(LOOK_AHEAD_SECONDS)

    async def with_learner(self, name: str, work: Callable[[Loaded], Result]) -> Result:
        """Runs store work on the learner as it now is, and again if a promotion came between."""
        for _ in range(TRIES):
            with suppress(Outdated):
                return await run_in_threadpool(work, await self.learners.fresh(name))
        raise Unavailable("The learner is changing its model version. Try again shortly.")

    def _identify(self, key_digest: str, _: Caller | None) -> Caller:
        with self.sql.read() as session:
            return keys.identify(session, key_digest)
