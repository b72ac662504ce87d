"""A frame's way from the request to its verdict, or to an example."""

from collections.abc import AsyncIterator
from dataclasses import replace

from starlette.concurrency import run_in_threadpool

from ..contract.errors import InvalidInput
from ..contract.frames import Frame, Judged
from ..contract.oracle import ExamplesAdded, InvalidFile
from ..contract.values import class_key
from ..models.engine import BATCH_SIZE
from ..store import answering
from ..store.frames import Copy, origin_of
from ..store.keys import Caller
from ..store.loading import Loaded
from .runtime import Runtime
from .seeing import Posting, Sighting


async def judge_frames(runtime: Runtime, posting: Posting, learn: bool) -> Judged:
    with posting.watch.stage("load"):
        loaded, stale = await runtime.learners.fresh_or_last(posting.learner)
    frames: list[Frame] = []
    async for sighting in _seen(runtime, loaded, posting, purpose="frame"):
        if learn:
            with posting.watch.stage("store"):
                await runtime.keeping.run(posting.sender, sighting, len(sighting.frames))
        frames += sighting.frames
    learner = loaded.learner
    answer = Judged(
        model_version=learner.model_version,
        calibration=learner.calibration,
        label_revision=learner.label_revision,
        stale=stale,
        frames=frames,
    )
    runtime.meter.count_frames(learner.id, posting.source, answer, posting.watch)
    return answer


async def add_examples(runtime: Runtime, posting: Posting, caller: Caller, label: str) -> ExamplesAdded:
    first = await runtime.learners.fresh(posting.learner)
    copies: list[Copy] = []
    invalid: list[InvalidFile] = []
    async for sighting in _seen(runtime, first, posting, purpose=f"example of {class_key(label)}"):
        copies += await run_in_threadpool(_copies, sighting)
        invalid += [
            InvalidFile(index=one.position, name=one.origin.name, reason=str(one.problem))
            for one in sighting.opened
            if one.problem
        ]
    if not copies:
        several = "None of the files could be read. The first: " if len(invalid) > 1 else ""
        raise InvalidInput(f"{several}{invalid[0].reason}")

    def add(loaded: Loaded) -> ExamplesAdded:
        current = copies
        if loaded.version is not first.version:
            again = loaded.embed([copy.image for copy in copies])
            current = [replace(copy, features=features) for copy, features in zip(copies, again, strict=True)]
        return ExamplesAdded(
            **dict(answering.add_examples(runtime.stores, loaded, caller, label, current)), invalid=invalid
        )

    return await runtime.with_learner(posting.learner, add)


async def _seen(runtime: Runtime, loaded: Loaded, posting: Posting, purpose: str) -> AsyncIterator[Sighting]:
    """A few files at a time, so that a large batch holds up no camera."""
    for start in range(0, len(posting.uploads.files), BATCH_SIZE):
        files = posting.uploads.files[start : start + BATCH_SIZE]
        await runtime.opening.run(posting.sender, sighting := Sighting(loaded, posting, files, purpose), len(files))
        if not posting.uploads.is_batch and (problem := sighting.opened[0].problem):
            raise problem
        await runtime.seeing.run(posting.sender, sighting, len(files))
        yield sighting


def _copies(sighting: Sighting) -> list[Copy]:
    return [
        Copy(one.frame.id, origin_of(one.frame), one.picture.stored_copy(), one.features) for one in sighting.arrivals
    ]
