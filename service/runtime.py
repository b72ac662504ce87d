"""What one API process holds in memory. All of it can be rebuilt from the stores."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

import torch
from starlette.concurrency import run_in_threadpool

from ..contract.errors import NotFound, Unavailable
from ..learner.feature_cache import FeatureCache
from ..learner.labels import Outdated
from ..learner.loading import Loaded, Loader, Version
from ..learner.pool import PoolWriter
from ..store.sql import keys
from ..store.sql.keys import Caller
from ..store.stores import Stores
from .http.bodies import ByteBudget
from .ingest.admission import Admission
from .ingest.batching import Batcher
from .model_cache import Latest
from .monitoring.meter import Meter
from .monitoring.overview import OverviewReader
from .streams import Streams

logger = logging.getLogger(__name__)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
TRIES = 4
LOOK_AHEAD_SECONDS = 0.5
SECONDS_AFTER_A_FAILURE = 30
BATCH_SIZE = 16
LISTS_AT_ONCE = 2
MOST_THREADS = 8
"""More would only wait for the interpreter lock, with smaller batches. The network has threads of its own."""


class Runtime:
    def __init__(self, stores: Stores) -> None:
        self.stores, self.settings, self.sql = stores, stores.settings, stores.sql
        self.loader = Loader(stores.sql, serves=True)
        self.meter = Meter(stores)
        self.overview = OverviewReader(stores, self.meter)

        # Keys have threads of their own, since loading a learner can hold one for as long as a compilation takes.
        sql_threads, key_threads = ThreadPoolExecutor(16, "sql"), ThreadPoolExecutor(8, "keys")
        stale_after = self.settings.stale_after
        self.learners = Latest[Loaded](stores.sql, self.loader.load, sql_threads, stale_after)
        self.callers = Latest[Caller](stores.sql, partial(keys.current_caller, stores.sql), key_threads, stale_after)
        self.streams = Streams(stores, sql_threads)

        self.admission = Admission(self.settings.max_waiting_requests, self.meter)
        self.example_bytes = ByteBudget(self.settings, self.meter)
        self.pool_writer, self.feature_cache = PoolWriter(stores), FeatureCache()
        # A file is judged on one of these four, so that no camera waits for a thread behind heavier work.
        cores = min(torch.get_num_threads(), MOST_THREADS)
        self.single_files = Batcher("single-files", cores + 1, BATCH_SIZE)  # one may be waiting for Redis
        self.bulk_files = Batcher("bulk-files", cores, BATCH_SIZE)
        self.divided_files = Batcher("divided-files", cores, 1)  # into regions or crops
        self.large_files = Batcher("large-files", 1, 1)

        self.form_turn = asyncio.Lock()
        self.list_turns = asyncio.Semaphore(LISTS_AT_ONCE)
        self.query_turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """By learner. Two queries at once would pick the same frames, and one would have to start again."""

    @property
    def uploads(self) -> int:
        return self.admission.taken

    async def compile_ahead(self) -> None:
        """For ever. Compiling takes seconds, and a training spends those calibrating before it promotes."""
        held: list[Version] = []
        while True:
            serving = {loaded.learner.id for loaded in self.learners.values()}
            try:
                with suppress(Unavailable, NotFound):
                    held[:] = await asyncio.to_thread(self.loader.coming_versions, serving)
            except Exception:  # such as a GPU that the training has filled
                logger.exception("A coming model version could not be prepared.")
                await asyncio.sleep(SECONDS_AFTER_A_FAILURE)
            await asyncio.sleep(LOOK_AHEAD_SECONDS)

    async def run(
        self,
        name: str,
        use_case: Callable[Concatenate[Stores, Loaded, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Calls `use_case(stores, loaded, ...)` on the learner as it now is, and again if a promotion came between."""
        for _ in range(TRIES):
            with suppress(Outdated):
                loaded = await self.learners.fresh(name)
                return await run_in_threadpool(use_case, self.stores, loaded, *args, **kwargs)
        raise Unavailable("The learner is changing its model version. Try again shortly.")
