"""Does work off the event loop, for several requests at once."""

import asyncio
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

Job = TypeVar("Job")


@dataclass(frozen=True)
class _Waiting(Generic[Job]):
    job: Job
    frames: int
    done: asyncio.Future[None]


class Batcher(Generic[Job]):
    """It never waits to fill a batch: jobs gather only while another is running. Senders take turns.

    A batch has fixed costs, so one starts beside another only when it is full.
    """

    def __init__(self, name: str, work: Callable[[list[Job]], None], threads: int, frames: int) -> None:
        self._work, self._most_frames = work, frames
        self._threads, self._most_threads = ThreadPoolExecutor(threads, name), threads
        self._busy_threads = self._frames_waiting = 0
        self._queues: OrderedDict[Hashable, deque[_Waiting[Job]]] = OrderedDict()
        self._lock = threading.Lock()

    async def run(self, sender: Hashable, job: Job, frames: int) -> None:
        loop = asyncio.get_running_loop()
        waiting = _Waiting[Job](job, frames, loop.create_future())
        with self._lock:
            self._queues.setdefault(sender, deque()).append(waiting)
            self._frames_waiting += frames
            if self._busy_threads < self._most_threads and self._may_start_beside(self._busy_threads):
                self._busy_threads += 1
                self._threads.submit(self._drain, loop)
        await waiting.done

    def _may_start_beside(self, running: int) -> bool:
        return not running or self._frames_waiting >= self._most_frames

    def _drain(self, loop: asyncio.AbstractEventLoop) -> None:
        while batch := self._next_batch():
            failure = None
            try:
                self._work([waiting.job for waiting in batch])
            except Exception as error:
                failure = error
            loop.call_soon_threadsafe(_settle, batch, failure)

    def _next_batch(self) -> list[_Waiting[Job]]:
        batch: list[_Waiting[Job]] = []
        room = self._most_frames
        with self._lock:
            may_start = self._may_start_beside(self._busy_threads - 1)
            while may_start and self._queues:
                sender, queue = next(iter(self._queues.items()))
                if batch and queue[0].frames > room:
                    break
                batch.append(queue.popleft())
                room -= batch[-1].frames
                self._frames_waiting -= batch[-1].frames
                self._queues.move_to_end(sender)
                if not queue:
                    del self._queues[sender]
            if not batch:
                self._busy_threads -= 1
        return batch


def _settle(batch: list[_Waiting[Job]], failure: Exception | None) -> None:
    for done in (waiting.done for waiting in batch if not waiting.done.cancelled()):
        if failure:
            done.set_exception(failure)
        else:
            done.set_result(None)


def grouped(jobs: list[Job], shared: Callable[[Job], object]) -> list[list[Job]]:
    """Those that share the very same object, together."""
    groups: dict[int, list[Job]] = {}
    for job in jobs:
        groups.setdefault(id(shared(job)), []).append(job)
    return list(groups.values())
