"""What is done with a posted file: it is decoded, encoded and judged, and then pooled or made an example."""

import hashlib
import math
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from ulid import ULID

from ..contract.errors import InvalidInput, TooLarge
from ..contract.frames import DEFAULT_SOURCE, FileDetails, Frame, Judgement, Origin
from ..contract.oracle import ClassChoice, ExamplesAdded, InvalidFile
from ..contract.overview import Stage
from ..contract.regions import Region
from ..contract.values import Box, now
from ..media.images.decode import MAX_PIXELS, WHOLE, Picture, View, decode_view
from ..models.encoder.features import Features
from ..store.settings import MIB
from ..store.sql.frames import Copy
from ..store.sql.keys import Caller
from ..store.stores import Stores
from . import labels
from .feature_cache import FeatureCache, Measured
from .loading import Loaded
from .pool import Arrival, Content, PoolWriter

STEP_BYTES = 32 * MIB
"""About the most that a thread holds of decoded pictures. An image's crops can take many times its own size."""


@dataclass(frozen=True)
class Upload:
    data: bytes
    source: str = DEFAULT_SOURCE
    name: str | None = None
    given: Sequence[dict[str, str]] = ({},)
    """Its `FileDetails`, not yet checked: once, or once for each crop."""
    position: int = 0
    is_in_batch: bool = True
    """In a batch, a bad file is reported in its place. Alone, it fails the request."""
    chosen_id: str | None = None
    idempotency_key: str | None = None
    purpose: str = "frame"
    """Keeps the ids of a frame and of an example apart, under one idempotency key."""

    @cached_property
    def checksum(self) -> int:
        return zlib.crc32(self.data)

    def frame_id(self, learner_id: str) -> str:
        """Under one key, the same picture gets the same id again. Another picture never does, so none is lost."""
        if self.chosen_id:
            return self.chosen_id
        if not self.idempotency_key:
            return str(ULID())
        context = repr((self.idempotency_key, (learner_id, self.source, self.purpose), self.position, *self.given))
        return _id_of(context.encode() + self.data)


@dataclass(frozen=True)
class PixelLimits:
    most: int = MAX_PIXELS
    defer_above: int | None = None
    """A file that takes more to decode raises `Deferred`, before anything is stored."""


@dataclass(frozen=True)
class Decoded:
    """One frame of an upload."""

    upload: Upload
    frame_id: str
    origin: Origin
    crop: Box | None = None
    picture: Picture | None = None
    view: View | None = None
    """For a region, the image that it was cut from."""
    problem: str | None = None
    """Why there is no picture."""


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[Stage, float] = {}

    @contextmanager
    def stage(self, stage: Stage) -> Iterator[None]:
        """Time that is given to other stages meanwhile is not counted twice."""
        started, counted = time.perf_counter(), sum(self.seconds.values())
        yield
        counted_meanwhile = sum(self.seconds.values()) - counted
        self.add({stage: time.perf_counter() - started - counted_meanwhile})

    def add(self, seconds: Mapping[Stage, float]) -> None:
        for stage, amount in seconds.items():
            self.seconds[stage] = self.seconds.get(stage, 0) + amount


_USUAL_LIMITS = PixelLimits()


def judge_files(
    loaded: Loaded,
    uploads: Sequence[Upload],
    writer: PoolWriter | None = None,
    limits: PixelLimits = _USUAL_LIMITS,
    watch: Stopwatch | None = None,
    cache: FeatureCache | None = None,
    heatmaps: bool = False,
) -> list[Frame]:
    """A frame for each file, or for each of its crops or regions. Without a `writer`, none is pooled or logged."""
    watch, cache, frames = watch or Stopwatch(), cache or FeatureCache(), list[Frame]()
    with watch.stage("decode"):
        for files in decode_in_steps(loaded, uploads, limits):
            with watch.stage("encode"):
                places = [(file.origin.source, file.origin.region) for file in files if file.picture]
                measured = cache.measure(loaded, pictures_of(files), places)
            with watch.stage("judge"):
                arrivals = _judge(loaded, files, measured, heatmaps)
            judged = [arrival.frame for arrival in arrivals]
            if writer:
                with watch.stage("store"):
                    judged = writer.write(loaded, arrivals)
            for frame, arrival in zip(judged, arrivals, strict=True):
                frame.heatmap = arrival.heatmap
            frames += judged
    return frames


def regions_of(loaded: Loaded, upload: Upload) -> list[Region]:
    """Its source's, unless it brings a crop of its own."""
    return [] if len(upload.given) > 1 or "crop" in upload.given[0] else loaded.source(upload.source).regions


def count_frames(loaded: Loaded, upload: Upload) -> int:
    return len(regions_of(loaded, upload) or upload.given)


def picture_bytes(loaded: Loaded, pixels: int) -> int:
    """Pillow takes four bytes for a pixel, and the network's input three."""
    return 4 * pixels + 3 * loaded.engine.input_size**2


def decode_in_steps(loaded: Loaded, uploads: Sequence[Upload], limits: PixelLimits) -> Iterator[list[Decoded]]:
    step, held = list[Decoded](), 0
    for upload in uploads:
        for file in _decode_file(loaded, upload, limits):
            step.append(file)
            held += picture_bytes(loaded, math.prod(file.picture.cut.size)) if file.picture else 0
            if held > STEP_BYTES:
                yield step
                step, held = [], 0
        if step and step[-1].view:  # which is as large as the file
            yield step
            step, held = [], 0
    if step:
        yield step


def _decode_file(loaded: Loaded, upload: Upload, limits: PixelLimits) -> Iterator[Decoded]:
    """It is decoded once, and each picture is cut when it is asked for."""
    files, stored_size = _frames_of(loaded, upload), loaded.learner.settings.stored_size
    if crops := [file.crop or WHOLE for file in files if not file.problem]:
        try:
            view = decode_view(
                upload.data, crops, stored_size, limits.most, loaded.engine.input_size, limits.defer_above
            )
        except (InvalidInput, TooLarge) as error:
            problem = type(error)(str(error))  # a new one, since this one's traceback holds whatever had been decoded
        else:
            for file in files:
                picture = None if file.problem else view.picture(file.crop or WHOLE, stored_size)
                yield replace(file, picture=picture, view=view if file.origin.region else None)
            return
        if not upload.is_in_batch:
            raise problem
        files = [replace(file, crop=None, problem=file.problem or str(problem)) for file in files]
    yield from files


def _frames_of(loaded: Loaded, upload: Upload) -> list[Decoded]:
    """Still without their pictures."""
    file_id, received_at, files = upload.frame_id(loaded.learner.id), now(), []
    for at, given in enumerate(upload.given):
        origin = Origin(name=upload.name, source=upload.source, received_at=received_at)
        frame_id = _id_within(file_id, at) if len(upload.given) > 1 else file_id
        try:
            # The ref first, so that the caller can tell which file was invalid.
            origin.ref = FileDetails.checked(ref=given.get("ref")).ref
            details = FileDetails.checked(**given)
        except InvalidInput as error:
            if not upload.is_in_batch:
                raise InvalidInput(f"Crop {at + 1}: {error}" if len(upload.given) > 1 else str(error)) from None
            files.append(Decoded(upload, frame_id, origin, problem=str(error)))
        else:
            origin.captured_at = details.captured_at
            files.append(Decoded(upload, frame_id, origin, details.crop or loaded.source(upload.source).crop))
    return [
        replace(
            files[0],
            frame_id=_id_within(file_id, (region.name, *region.box)),
            origin=files[0].origin.model_copy(update={"region": region.name}),
            crop=region.box,
        )
        for region in regions_of(loaded, upload)
    ] or files


def _id_within(file_id: str, part: object) -> str:
    return _id_of(repr((file_id, part)).encode())


def _id_of(content: bytes) -> str:
    return str(ULID.from_bytes(hashlib.sha256(content).digest()[:16]))


def pictures_of(files: Sequence[Decoded]) -> list[Picture]:
    return [file.picture for file in files if file.picture]


def _judge(loaded: Loaded, files: Sequence[Decoded], measured: Sequence[Measured], heatmaps: bool) -> list[Arrival]:
    """`measured` has an item for each readable frame."""
    sources = [file.upload.source for file in files if file.picture]
    readable, arrivals = zip(measured, _verdicts(loaded, measured, sources, heatmaps), strict=True), []
    for file in files:
        if file.picture:
            own, judgement = next(readable)
            content = Content(file.picture, own.packed, file.view)
        else:
            judgement, content = Judgement(verdict="invalid", reason=file.problem), None
        frame = Frame(id=file.frame_id, crop=file.crop, **vars(file.origin), **vars(judgement))
        frame.heatmap = None  # it is for the answer, and is not stored
        may_be_repeat = bool(file.upload.idempotency_key)
        arrivals.append(Arrival(frame, content, may_be_repeat, file.upload.checksum, judgement.heatmap))
    return arrivals


def _verdicts(loaded: Loaded, measured: Sequence[Measured], sources: Sequence[str], heatmaps: bool) -> list[Judgement]:
    found = {row: last for row, one in enumerate(measured) if (last := one.judgement_by(loaded.learner))}
    if rows := [row for row in range(len(measured)) if row not in found]:
        features = Features.join([measured[row].features for row in rows])
        judgements = loaded.verdicts(features, [sources[row] for row in rows], heatmaps=heatmaps)
        for row, judgement in zip(rows, judgements, strict=True):
            found[row], measured[row].judged = judgement, (loaded.learner, judgement)
    return [found[row] for row in range(len(measured))]


def add_example_files(
    stores: Stores, loaded: Loaded, caller: Caller, label: str, uploads: Sequence[Upload]
) -> ExamplesAdded:
    return save_examples(stores, loaded, caller, ClassChoice(label=label), copy_files(loaded, uploads), loaded)


def copy_files(
    loaded: Loaded, uploads: Sequence[Upload], limits: PixelLimits = _USUAL_LIMITS, most_bytes: float = math.inf
) -> list[Copy | InvalidFile]:
    """Each frame as SQL would store it."""
    copies: list[Copy | InvalidFile] = []
    for files in decode_in_steps(loaded, uploads, limits):
        rows = iter(loaded.measure(pictures_of(files)).to_bytes())
        copies += [
            Copy(file.frame_id, file.origin, file.picture.stored_copy(), next(rows))
            if file.picture
            else InvalidFile(index=file.upload.position, name=file.upload.name, reason=str(file.problem))
            for file in files
        ]
        checked_size(copies, most_bytes)
    return copies


def checked_size(files: Sequence[Copy | InvalidFile], most_bytes: float) -> int:
    size = sum(len(file.image) for file in files if isinstance(file, Copy))
    if size > most_bytes:
        raise TooLarge(f"Stored, these pictures would take over {most_bytes / MIB:g} MiB. Send fewer at a time.")
    return size


def save_examples(
    stores: Stores,
    loaded: Loaded,
    caller: Caller,
    choice: ClassChoice,
    files: Sequence[Copy | InvalidFile],
    copied_by: Loaded,
) -> ExamplesAdded:
    """In one transaction. If a promotion came since `copied_by`, they are encoded again."""
    copies = [file for file in files if isinstance(file, Copy)]
    invalid = list({(file.index, file.reason): file for file in files if isinstance(file, InvalidFile)}.values())
    if not copies:
        several = "None of the files could be read. The first: " if len(invalid) > 1 else ""
        raise InvalidInput(f"{several}{invalid[0].reason}")
    if loaded.version is not copied_by.version:
        rows = loaded.embed([copy.image for copy in copies])
        copies = [replace(copy, features=row) for copy, row in zip(copies, rows, strict=True)]
    return ExamplesAdded(**dict(labels.add_examples(stores, loaded, caller, choice, copies)), invalid=invalid)
