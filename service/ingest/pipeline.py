"""A frame's way from the request to its verdict, or to an example. `learner/judging.py` does the work."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TypeVar

from fastapi import Request

from ...contract.errors import TooLarge
from ...contract.evaluation import Evaluated
from ...contract.frames import Frame, Judged
from ...contract.oracle import ClassChoice, ExamplesAdded, InvalidFile
from ...contract.values import class_key
from ...learner import judging, labels, views
from ...learner.evaluating import evaluate_files
from ...learner.judging import STEP_BYTES, PixelLimits, Stopwatch, Upload
from ...learner.loading import Loaded
from ...media.images.decode import Deferred
from ...store.sql.frames import Copy
from ...store.sql.keys import Caller
from ...store.stores import Stores
from ..http.uploads import read_uploads
from ..runtime import BATCH_SIZE, Runtime
from .batching import Job

Result = TypeVar("Result")
PICTURE_BYTES = STEP_BYTES // BATCH_SIZE
"""A decoded picture takes one place in a batch for each of these, which bounds the memory of a thread."""
LARGE_PIXELS = 9_000_000
"""Just over 4K. Decoding takes many bytes for each pixel, so larger files are decoded one at a time."""
COPIES_TO_REQUEST = 4
"""How many times larger than the largest request its examples may become, once stored."""
MOST_FRAMES = 4096
"""From the files of one request, each of which can give many."""


async def judge_frames(
    runtime: Runtime,
    request: Request,
    learner: str,
    source: str,
    idempotency_key: str | None,
    learn: bool,
    heatmaps: bool,
) -> Judged:
    async def read() -> list[Upload]:
        uploads = await read_uploads(request, runtime.form_turn, runtime.settings.max_files)
        return [replace(upload, source=source, idempotency_key=idempotency_key) for upload in uploads]

    return await _judge(runtime, read, learner, source, learn, heatmaps)


async def judge_picture(
    runtime: Runtime, learner: str, source: str, picture: bytes, captured_at: datetime | None
) -> Judged:
    """From a camera that the service reads by itself."""

    async def read() -> list[Upload]:
        details = {"captured_at": captured_at.isoformat()} if captured_at else {}
        return [Upload(picture, source, given=[details], is_in_batch=False)]

    return await _judge(runtime, read, learner, source, learn=True, heatmaps=False)


async def _judge(
    runtime: Runtime,
    read: Callable[[], Awaitable[list[Upload]]],
    learner: str,
    source: str,
    learn: bool,
    heatmaps: bool,
) -> Judged:
    """`read` is called only once there is a place for the files."""
    watch = Stopwatch()
    writer = runtime.pool_writer if learn else None

    def judge(uploads: list[Upload], limits: PixelLimits) -> list[tuple[Frame, Stopwatch]]:
        """On a thread, perhaps with other requests' files too. So each frame comes with its batch's times."""
        batch_watch = Stopwatch()
        judged = judging.judge_files(loaded, uploads, writer, limits, batch_watch, runtime.feature_cache, heatmaps)
        return [(frame, batch_watch) for frame in judged]

    async with runtime.admission.place(learner, source):
        with watch.stage("body"):
            uploads = await read()
        with watch.stage("load"):
            loaded, stale = await runtime.learners.fresh_or_last(learner)

        frames: list[Frame] = []
        with watch.stage("decode"):  # the wait for a thread counts here
            async for judged in _in_steps(runtime, loaded, uploads, judge, kind=("frames", learn, heatmaps)):
                frames += [frame for frame, _ in judged]
                _, batch_watch = judged[0]
                watch.add(batch_watch.seconds)
        if learn and loaded.source(source).keep_view:
            keep = partial(views.keep_one, runtime.stores, loaded.learner, source)
            sender = loaded.learner.id, source
            await runtime.large_files.run(Job(keep, [uploads[-1].data], object(), 1, sender, request_size=1))

    answer = Judged(
        model_version=loaded.learner.model_version,
        calibration=loaded.learner.calibration,
        label_revision=loaded.learner.label_revision,
        stale=stale,
        frames=frames,
    )
    runtime.meter.count_frames(loaded.learner.id, source, answer, watch.seconds)
    return answer


async def evaluate_frames(runtime: Runtime, request: Request, learner: str, source: str, heatmaps: bool) -> Evaluated:
    async with runtime.admission.place(learner, source):
        uploads = await read_uploads(request, runtime.form_turn, runtime.settings.max_files)
        uploads = [replace(upload, source=source) for upload in uploads]
        loaded = await runtime.learners.fresh(learner)
        evaluate = partial(evaluate_files, runtime.sql, loaded, heatmaps=heatmaps)
        steps = _in_steps(runtime, loaded, uploads, evaluate, kind=("evaluation", heatmaps))
        return Evaluated(
            model_version=loaded.learner.model_version,
            calibration=loaded.learner.calibration,
            label_revision=loaded.learner.label_revision,
            frames=[frame async for frames in steps for frame in frames],
        )


async def add_examples(
    runtime: Runtime,
    request: Request,
    learner: str,
    source: str,
    idempotency_key: str | None,
    caller: Caller,
    choice: ClassChoice,
) -> ExamplesAdded:
    def save(stores: Stores, latest: Loaded) -> ExamplesAdded:
        return judging.save_examples(stores, latest, caller, choice, files, copied_by=loaded)

    most_bytes = COPIES_TO_REQUEST * runtime.settings.max_request_bytes
    async with runtime.admission.place(learner, source):
        uploads = await read_uploads(request, runtime.form_turn, runtime.settings.max_files, with_ids=True)
        loaded = await runtime.learners.fresh(learner)
        purpose = f"example of {class_key(labels.name_of(loaded, choice))}"
        uploads = [replace(one, source=source, idempotency_key=idempotency_key, purpose=purpose) for one in uploads]

        # They are saved in one transaction, so all are held until then, and a small file can have a large copy.
        files: list[Copy | InvalidFile] = []
        with runtime.example_bytes.holding() as hold:
            copy = partial(judging.copy_files, loaded, most_bytes=most_bytes)
            async for copied in _in_steps(runtime, loaded, uploads, copy, kind="examples"):
                files += copied
                hold(judging.checked_size(files, most_bytes))
            return await runtime.run(learner, save)


async def _in_steps(
    runtime: Runtime, loaded: Loaded, uploads: Sequence[Upload], work: Callable[..., list[Result]], kind: Hashable
) -> AsyncIterator[list[Result]]:
    """Runs `work(files, limits)` on a few files at a time, so that a large request holds up no camera."""
    frames = [judging.count_frames(loaded, upload) for upload in uploads]
    if sum(frames) > (most := max(MOST_FRAMES, runtime.settings.max_files)):
        raise TooLarge(f"These files would give {sum(frames)} frames, and a request gives at most {most}. Send fewer.")
    places = math.ceil(judging.picture_bytes(loaded, loaded.learner.settings.stored_size**2) / PICTURE_BYTES)
    if max(frames) > 1 or any(judging.regions_of(loaded, upload) for upload in uploads):
        batcher, step = runtime.divided_files, 1
    else:
        batcher, step = runtime.single_files if len(uploads) == 1 else runtime.bulk_files, max(BATCH_SIZE // places, 1)
    any_size = partial(work, limits=PixelLimits(runtime.settings.max_pixels))
    ordinary = partial(work, limits=PixelLimits(runtime.settings.max_pixels, defer_above=LARGE_PIXELS))
    for start in range(0, len(uploads), step):
        files = uploads[start : start + step]
        job = Job(
            work=ordinary,
            items=files,
            kind=(kind, id(loaded)),
            size=places * len(files),
            sender=(loaded.learner.id, files[0].source),
            request_size=sum(frames),
        )
        try:
            yield await batcher.run(job)
        except Deferred:
            for file in files:
                yield await runtime.large_files.run(replace(job, work=any_size, items=[file]))
