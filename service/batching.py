"""Does work off the event loop, for several requests at once."""

import asyncio
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(frozen=True)
class _Waiting(Generic[Job, Result]):
    job: Job
    frames: int
    result: asyncio.Future[Result]


class Batcher(Generic[Job, Result]):
    """It never waits to fill a batch: jobs gather only while every thread is busy. Senders take turns."""

    def __init__(self, name: str, work: Callable[[list[Job]], Sequence[Result]], threads: int, frames: int) -> None:
        self._work, self._most_frames = work, frames
        self._threads, self._idle_threads = ThreadPoolExecutor(threads, name), threads
        self._queues: OrderedDict[Hashable, deque[_Waiting[Job, Result]]] = OrderedDict()
        self._lock = threading.Lock()

    async def run(self, sender: Hashable, job: Job, frames: int) -> Result:
        loop = asyncio.get_running_loop()
        waiting = _Waiting[Job, Result](job, frames, loop.create_future())
        with self._lock:
            self._queues.setdefault(sender, deque()).append(waiting)
            if self._idle_threads:
                self._idle_threads -= 1
                self._threads.submit(self._drain, loop)
        return await waiting.result

    def _drain(self, loop: asyncio.AbstractEventLoop) -> None:
        while batch := self._next_batch():
            outcome: Sequence[Result] | Exception
            try:
                outcome = self._work([waiting.job for waiting in batch])
            except Exception as error:
                outcome = error
            loop.call_soon_threadsafe(_settle, batch, outcome)

    def _next_batch(self) -> list[_Waiting[Job, Result]]:
        batch: list[_Waiting[Job, Result]] = []
        room = self._most_frames
        with self._lock:
            while self._queues:
                sender, queue = next(iter(self._queues.items()))
                if batch and queue[0].frames > room:
                    break
                batch.append(queue.popleft())
                room -= batch[-1].frames
                self._queues.move_to_end(sender)
                if not queue:
                    del self._queues[sender]
            if not batch:
                self._idle_threads += 1
        return batch


def _settle(batch: list[_Waiting[Job, Result]], outcome: Sequence[Result] | Exception) -> None:
    for index, waiting in enumerate(batch):
        if waiting.result.cancelled():
            continue
        if isinstance(outcome, Exception):
            waiting.result.set_exception(outcome)
        else:
            waiting.result.set_result(outcome[index])


def grouped(jobs: list[Job], shared: Callable[[Job], object]) -> list[list[Job]]:
    """Those that share the very same object, together."""
    groups: dict[int, list[Job]] = {}
    for job in jobs:
        groups.setdefault(id(shared(job)), []).append(job)
    return list(groups.values())
