"""A frame's way from the request to its verdict, or to an example."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from functools import partial

from redis import RedisError
from torch import Tensor

from ..contract.errors import InvalidInput, TooLarge
from ..contract.frames import Frame, Judged, Judgement, Origin
from ..contract.oracle import ExamplesAdded, InvalidFile
from ..contract.values import Box, class_key, now
from ..media.decode import Picture, decode
from ..models.engine import BATCH_SIZE, stack_pixels
from ..models.features import Features
from ..store import answering, pooling
from ..store.activity import Activity
from ..store.frames import Copy
from ..store.keys import Caller
from ..store.loading import Loaded
from ..store.pooling import Arrival
from .meter import Stopwatch
from .runtime import Runtime
from .uploads import Upload, Uploads


@dataclass(frozen=True)
class Posting:
    learner: str
    source: str
    uploads: Uploads
    idempotency_key: str | None
    watch: Stopwatch = field(default_factory=Stopwatch)


@dataclass(frozen=True)
class _Opened:
    position: int
    frame_id: str
    origin: Origin
    picture: Picture | None
    problem: str | None = None
    crop: Box | None = None


async def judge_frames(runtime: Runtime, posting: Posting, learn: bool) -> Judged:
    with posting.watch.stage("load"):
        loaded, stale = await runtime.learners.fresh_or_last(posting.learner)
    frames: list[Frame] = []
    redis_answers = True
    async for opened, features in _measured(runtime, loaded, posting, purpose="frame"):
        with posting.watch.stage("judge"):
            judged, arrivals = await runtime.compute(partial(_judge, loaded, posting.source, opened, features))
        frames += judged
        if learn and redis_answers:
            with posting.watch.stage("store"):
                redis_answers = await runtime.in_redis(partial(_store, runtime, loaded, posting, judged, arrivals))
        if learn and not redis_answers:
            for arrival in arrivals:
                arrival.frame.pool, arrival.frame.duplicate_of = "unavailable", None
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
    async for opened, features in _measured(runtime, first, posting, purpose=f"example of {class_key(label)}"):
        copies += await runtime.compute(partial(_copies, opened, features))
        invalid += [
            InvalidFile(index=one.position, name=one.origin.name, reason=one.problem) for one in opened if one.problem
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


async def _measured(
    runtime: Runtime, loaded: Loaded, posting: Posting, purpose: str
) -> AsyncIterator[tuple[list[_Opened], Features]]:
    """A few files at a time, with features for the readable ones, so that a large batch holds up no camera."""
    files, engine = posting.uploads.files, loaded.engine

    def prepare(uploads: list[Upload]) -> tuple[list[_Opened], Tensor | None]:
        opened = [_open(runtime, loaded, posting, upload, purpose) for upload in uploads]
        pictures = [one.picture for one in opened if one.picture]
        return opened, stack_pixels(pictures, engine.input_size) if pictures else None

    for start in range(0, len(files), BATCH_SIZE):
        with posting.watch.stage("decode"):
            opened, pixels = await runtime.compute(partial(prepare, files[start : start + BATCH_SIZE]))
        if pixels is None:
            features = Features.none(engine.dimensions)
        else:
            with posting.watch.stage("encode"):
                features = await runtime.batcher.measure(engine, pixels, loaded.reads_all_layers)
        yield opened, features


def _open(runtime: Runtime, loaded: Loaded, posting: Posting, upload: Upload, purpose: str) -> _Opened:
    frame_id = upload.frame_id(posting.idempotency_key, loaded.learner.id, posting.source, purpose)
    origin = Origin(name=upload.name, source=posting.source, received_at=now())
    try:
        origin.ref = upload.details(only="ref").ref  # first, so that the caller can tell which file was invalid
        details = upload.details()
        origin.captured_at = details.captured_at
        crop = details.crop or loaded.source(posting.source).crop
        picture = decode(upload.data, crop, loaded.learner.settings.stored_size, runtime.settings.max_pixels)
    except (InvalidInput, TooLarge) as error:
        if not posting.uploads.is_batch:
            raise
        return _Opened(upload.position, frame_id, origin, None, str(error))
    return _Opened(upload.position, frame_id, origin, picture, crop=crop)


def _judge(loaded: Loaded, source: str, opened: list[_Opened], features: Features) -> tuple[list[Frame], list[Arrival]]:
    judgements = loaded.verdicts(features, enforce=loaded.enforces_gate(source))
    frames: list[Frame] = []
    arrivals: list[Arrival] = []
    for one in opened:
        row = len(arrivals)
        judgement = judgements[row] if one.picture else Judgement(verdict="invalid", reason=one.problem)
        frames.append(Frame(id=one.frame_id, crop=one.crop, **dict(one.origin), **dict(judgement)))
        if one.picture:
            arrivals.append(Arrival(frames[-1], one.picture, features[row : row + 1]))
    return frames, arrivals


def _store(runtime: Runtime, loaded: Loaded, posting: Posting, frames: list[Frame], arrivals: list[Arrival]) -> bool:
    """False when Redis cannot take them."""
    activity = Activity(runtime.stores, loaded.learner.id)
    try:
        # A repeated frame may have been answered since, and must not return to the pool.
        repeats = activity.logged([frame.id for frame in frames]) if posting.idempotency_key else {}
        for frame in frames:
            if first := repeats.get(frame.id):
                frame.pool, frame.duplicate_of = first.pool, first.duplicate_of
        pooling.shelve(runtime.stores, loaded, posting.source, [one for one in arrivals if one.frame.id not in repeats])
        activity.log(posting.source, frames)
    except RedisError:
        return False
    return True


def _copies(opened: list[_Opened], features: Features) -> list[Copy]:
    packed = iter(features.to_bytes())
    return [Copy(one.frame_id, one.origin, one.picture.stored_copy(), next(packed)) for one in opened if one.picture]
