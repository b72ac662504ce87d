"""The event streams that are open on this replica."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import Executor
from contextlib import asynccontextmanager

from redis import RedisError

from ..contract.errors import NotFound, Unauthenticated, Unavailable
from ..contract.events import FROM_THE_START, Event
from ..store.redis.connection import connect_async_redis, redis_url
from ..store.redis.events import Position, Reader
from ..store.sql import keys, learners
from ..store.sql.keys import Caller
from ..store.stores import Stores
from .model_cache import Latest

# An idle stream looks this often for a revoked key, a deleted learner and a shutdown.
WAIT_SECONDS = 1.0


class Streams:
    def __init__(self, stores: Stores, sql_threads: Executor) -> None:
        self._stores, self._closing = stores, False
        self._most = stores.settings.max_event_streams
        self._redis = connect_async_redis(redis_url(stores.settings), connections=self._most)
        self._learner_ids = Latest[str](stores.sql, self._learner_id, sql_threads, stores.settings.stale_after)
        self.open = 0

    def end_all(self) -> None:
        self._closing = True

    @asynccontextmanager
    async def reader(self, caller: Caller, learner: str, after: str | None) -> AsyncIterator[Reader]:
        if self.open >= self._most:
            raise Unavailable("Too many event streams are open. Close some, or raise OWLSTREAM_MAX_EVENT_STREAMS.")
        self.open += 1
        try:
            reader = await Reader.from_now(self._redis, await self._opened_by(caller, learner))
            if after == FROM_THE_START:
                await reader.rewind()
            elif after:
                reader.position = Position.of(after)
            yield reader
        finally:
            self.open -= 1

    async def follow(self, reader: Reader, caller: Caller, learner: str) -> AsyncIterator[list[Event]]:
        """Outlasts a Redis outage, since a browser that reconnects and gets 503 never tries again."""
        while not self._closing:
            try:
                events = await reader.next(WAIT_SECONDS)
            except RedisError:
                events = await asyncio.sleep(WAIT_SECONDS, [])
            try:
                if await self._opened_by(caller, learner) != reader.learner_id:
                    return
            except (Unauthenticated, NotFound, Unavailable):
                return
            if events:
                yield events

    async def _opened_by(self, caller: Caller, learner: str) -> str:
        learner_id, _ = await self._learner_ids.fresh_or_last(f"{caller.key_id}/{learner}")
        return learner_id

    def _learner_id(self, key_and_learner: str, _: str | None) -> str:
        key_id, learner = key_and_learner.split("/")
        with self._stores.sql.read() as session:
            if not keys.is_live(session, int(key_id)):
                raise Unauthenticated("This key has been revoked. Ask an admin for another.")
            return learners.find(session, learner).id
