"""Does work off the event loop, for several requests at once, with senders taking turns."""

import asyncio
import traceback
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Job(Generic[Item, Result]):
    work: Callable[[list[Item]], Sequence[Result]]
    """Gives one result for each item, unless the job never shares a batch."""
    items: Sequence[Item]
    kind: Hashable
    """Jobs of one kind have interchangeable `work`, so they can share a call."""
    size: int
    """The room that it takes in a batch."""
    sender: Hashable
    request_size: int
    """Of the whole request that it is a part of."""


_Waiting = tuple[Job[Any, Any], asyncio.Future[Any]]
_Outcome = list[Any] | Exception


class Batcher:
    """Maps jobs to results. Used from the event loop alone.

    It never waits to fill a batch: jobs gather only while others run. A batch has fixed costs, so the more threads are
    busy, the more work must wait before another starts. None takes more than its share of all the work, or the other
    threads would go short.
    """

    def __init__(self, name: str, threads: int, batch_size: int) -> None:
        self._executor = ThreadPoolExecutor(threads, name)
        self._threads, self._batch_size = threads, batch_size
        self._queue = _FairQueue()
        self._busy = self._unfinished = 0

    async def run(self, job: Job[Item, Result]) -> list[Result]:
        results = asyncio.get_running_loop().create_future()
        self._queue.push((job, results))
        self._unfinished += job.size
        self._start_batches()
        return await results

    def _start_batches(self) -> None:
        while self._busy < self._threads and self._queue.size >= max(self._busy, 1):
            batch = self._queue.take(min(self._unfinished // self._threads, self._batch_size))
            running = asyncio.get_running_loop().run_in_executor(self._executor, _run, [job for job, _ in batch])
            running.add_done_callback(partial(self._finish, batch))
            self._busy += 1

    def _finish(self, batch: list[_Waiting], running: asyncio.Future[list[_Outcome]]) -> None:
        self._busy -= 1
        self._unfinished -= sum(job.size for job, _ in batch)
        self._start_batches()
        for (_, results), outcome in zip(batch, running.result(), strict=True):
            if results.cancelled():
                continue
            if isinstance(outcome, Exception):
                results.set_exception(outcome)
            else:
                results.set_result(outcome)


def _run(jobs: list[Job[Any, Any]]) -> list[_Outcome]:
    kinds = dict.fromkeys(job.kind for job in jobs)
    outcomes = {kind: iter(_run_together([job for job in jobs if job.kind == kind])) for kind in kinds}
    return [next(outcomes[job.kind]) for job in jobs]


def _run_together(jobs: list[Job[Any, Any]]) -> list[_Outcome]:
    """If the shared call fails, each job is tried alone, so that no request fails for another's file."""
    try:
        results = iter(jobs[0].work([item for job in jobs for item in job.items]))
        if len(jobs) == 1:
            return [list(results)]
        return [list(islice(results, len(job.items))) for job in jobs]
    except Exception as error:
        if len(jobs) == 1:
            # The traceback goes on as text, since its frames hold the decoded pictures.
            error.add_note("".join(traceback.format_tb(error.__traceback__)))
            return [error.with_traceback(None)]
    return [outcome for job in jobs for outcome in _run_together([job])]


class _FairQueue:
    """Every other turn goes to the smallest request, and the rest go round the senders.

    So a camera's one frame does not wait for a whole round of large batches, and no batch waits for ever.
    """

    def __init__(self) -> None:
        self.size = 0
        self._by_sender: OrderedDict[Hashable, deque[_Waiting]] = OrderedDict()
        self._smallest_is_next = True

    def push(self, waiting: _Waiting) -> None:
        job, _ = waiting
        self._by_sender.setdefault(job.sender, deque()).append(waiting)
        self.size += job.size

    def take(self, room: int) -> list[_Waiting]:
        """The next jobs that fit in `room`, and at least one."""
        taken: list[_Waiting] = []
        while self._by_sender:
            job = self._next_job()
            if taken and job.size > room:
                break
            queue = self._by_sender.pop(job.sender)
            taken.append(queue.popleft())
            if queue:
                self._by_sender[job.sender] = queue  # at the back
            room -= job.size
            self.size -= job.size
            self._smallest_is_next = not self._smallest_is_next
        return taken

    def _next_job(self) -> Job[Any, Any]:
        firsts = (queue[0][0] for queue in self._by_sender.values())
        return min(firsts, key=lambda job: job.request_size) if self._smallest_is_next else next(firsts)
