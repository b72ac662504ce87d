"""Runs the encoder off the event loop, on frames from several requests at once."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor

from ..models.engine import BATCH_SIZE, Engine
from ..models.features import Features


@dataclass(frozen=True, eq=False)
class _Job:
    engine: Engine
    all_layers: bool
    pixels: Tensor
    result: asyncio.Future[Features]


class Batcher:
    """It never waits to fill a batch: frames gather only while the one before is running."""

    def __init__(self) -> None:
        self._waiting: deque[_Job] = deque()
        self._thread = ThreadPoolExecutor(1, "encoder")
        self._draining: asyncio.Task[None] | None = None

    async def measure(self, engine: Engine, pixels: Tensor, all_layers: bool) -> Features:
        """pixels: uint8 [N, 3, S, S]."""
        job = _Job(engine, all_layers, pixels, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await job.result

    async def _drain(self) -> None:
        while self._waiting:
            jobs = self._next_batch()
            running = asyncio.get_running_loop().run_in_executor(self._thread, _measure, jobs)
            await asyncio.wait([running])
            for index, job in enumerate(jobs):
                if job.result.cancelled():
                    continue
                if error := running.exception():
                    job.result.set_exception(error)
                else:
                    job.result.set_result(running.result()[index])

    def _next_batch(self) -> list[_Job]:
        jobs = [first := self._waiting.popleft()]
        room = BATCH_SIZE - len(first.pixels)
        for job in list(self._waiting):
            if job.engine is first.engine and job.all_layers == first.all_layers and len(job.pixels) <= room:
                self._waiting.remove(job)
                jobs.append(job)
                room -= len(job.pixels)
        return jobs


def _measure(jobs: list[_Job]) -> list[Features]:
    features = jobs[0].engine.measure(torch.cat([job.pixels for job in jobs]), jobs[0].all_layers)
    return [Features(rows) for rows in features.rows.split([len(job.pixels) for job in jobs])]
