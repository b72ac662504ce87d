"""Caches learners and keys, which every frame needs from SQL, so that a database that is down stops no camera."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Generic, TypeVar

from ..contract.errors import NotFound, Unauthenticated, Unavailable
from ..store.sql.database import Database

Value = TypeVar("Value")
# With no earlier value to fall back on, a caller waits this long.
PATIENCE = 30


@dataclass
class _Entry(Generic[Value]):
    value: Value | None = None
    as_of: int | None = None
    """The database's last change before `value` was read."""
    next_read: asyncio.Task[Value] | None = None
    """Not started yet, so it will see everything committed before its callers came."""
    reading: asyncio.Task[Value] | None = None
    reading_since: float = 0


class Latest(Generic[Value]):
    """The newest value for each name. Callers that arrive together share one read."""

    def __init__(
        self, sql: Database, read: Callable[[str, Value | None], Value], threads: Executor, deadline: float
    ) -> None:
        self._sql, self._read, self._threads, self._deadline = sql, read, threads, deadline
        self._entries: dict[str, _Entry[Value]] = {}

    async def fresh(self, name: str) -> Value:
        return await self._within(PATIENCE, name)

    async def fresh_however_long(self, name: str) -> Value:
        """For a caller who has chosen to wait for a network to be loaded and compiled."""
        return await self._within(None, name)

    async def fresh_or_last(self, name: str) -> tuple[Value, bool]:
        """The value, and whether it is stale because the database did not answer in time."""
        entry = self._entries.get(name)
        if entry is None or (last := entry.value) is None:
            return await self.fresh(name), False
        if entry.reading and time.monotonic() - entry.reading_since > self._deadline:
            return last, True
        try:
            return await self._within(self._deadline, name), False
        except Unavailable:
            return entry.value or last, True

    def values(self) -> list[Value]:
        return [entry.value for entry in self._entries.values() if entry.value is not None]

    def forget(self, name: str) -> None:
        self._entries.pop(name, None)

    async def _within(self, seconds: float | None, name: str) -> Value:
        entry = self._entries.setdefault(name, _Entry())
        if entry.value is not None and entry.as_of is not None and entry.as_of == self._sql.last_change():
            return entry.value
        if entry.next_read is None:
            entry.next_read = asyncio.create_task(self._read_next(name, entry))
            entry.next_read.add_done_callback(_retrieve_failure)
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.shield(entry.next_read)
        except TimeoutError as error:
            raise Unavailable(
                "The database is not answering, or a network is still being loaded. Try again shortly."
            ) from error

    async def _read_next(self, name: str, entry: _Entry[Value]) -> Value:
        if entry.reading:
            await asyncio.wait([entry.reading])
        entry.reading, entry.next_read = entry.next_read, None
        entry.reading_since, as_of = time.monotonic(), self._sql.last_change()
        try:
            value = await asyncio.get_running_loop().run_in_executor(self._threads, self._read, name, entry.value)
        except (NotFound, Unauthenticated):
            entry.value = None
            raise
        else:
            entry.value, entry.as_of = value, as_of
            return value
        finally:
            entry.reading = None
            if entry.value is None and entry.next_read is None and self._entries.get(name) is entry:
                self.forget(name)  # or every wrong name would be kept


def _retrieve_failure(read: asyncio.Task[Value]) -> None:
    """Nobody may be waiting any more, and asyncio would log it."""
    if not read.cancelled():
        read.exception()
