"""Turns rows into the current judge, for the API and the workers alike."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import torch
from sqlalchemy import and_, select
from sqlalchemy.orm import Session

from ..contract.frames import Judgement, SourceSettings
from ..media.images.decode import Picture
from ..models.answers import IGNORED, JUNK, Answers
from ..models.encoder.devices import best_device
from ..models.encoder.engine import Engine, stack_pixels
from ..models.encoder.fastest import fastest_engine
from ..models.encoder.features import Features
from ..models.formats.calibration import read_calibration
from ..models.formats.model_version import read_model
from ..models.model import Model
from ..models.predict import Judge, Policy
from ..store.sql import classes, learners, versions
from ..store.sql.database import Database
from ..store.sql.frames import ANSWERED
from ..store.sql.learners import Learner
from ..store.sql.preparations import ACTIVATION
from ..store.sql.tables import CalibrationRow, FeaturesRow, FrameRow, PreparationRow, TrainingRow, WeightsRow
from . import inspecting, sources

_USUAL_SOURCE = SourceSettings()


@dataclass(frozen=True)
class Network:
    """Weights in memory, shared by every learner that serves them."""

    model: Model
    engine: Engine


@dataclass(frozen=True)
class Version:
    number: int
    trained_through: int
    network: Network

    @property
    def row_bytes(self) -> int:
        """Of one frame's stored features."""
        return self.network.engine.layout.stored.itemsize


@dataclass(frozen=True)
class Loaded:
    """Everything needed to answer a learner's frames, as of one snapshot."""

    learner: Learner
    version: Version
    judge: Judge
    names: dict[int, str]
    sources: dict[str, SourceSettings]
    current_class_ids: dict[int, int]
    """For each class that exists or was merged away, the class that holds it now."""
    announced_classes: frozenset[int] = frozenset()

    @property
    def engine(self) -> Engine:
        return self.version.network.engine

    @property
    def reads_all_layers(self) -> bool:
        """After a change of rule, the old gate serves until the next calibration."""
        gate = self.judge.calibration.gate
        return self.learner.rules.read_all_layers or (gate is not None and gate.reads_all_layers)

    @property
    def lacks_details(self) -> bool:
        """Whether some answers have only the features that 0.1.0 stored."""
        return bool(self.judge.answers.features.filled.isnan().any())

    @property
    def reads_patches(self) -> bool:
        """No frame stores them, so a stored one must then be measured again to be judged."""
        return self.judge.inspector is not None

    def source(self, name: str) -> SourceSettings:
        return self.sources.get(name, _USUAL_SOURCE)

    def enforces_gate(self, source: str) -> bool:
        return self.source(source).gate == "enforce"

    def verdicts(
        self, frames: Features, sources: Sequence[str], may_reject: bool = True, heatmaps: bool = False
    ) -> list[Judgement]:
        """`sources` has each frame's."""
        enforce = torch.tensor([may_reject and self.enforces_gate(source) for source in sources], dtype=torch.bool)
        return self.judge.judge(frames, self.names, enforce, sources, heatmaps)

    def unpack(self, rows: Sequence[bytes]) -> Features:
        return Features.from_bytes(rows, self.engine.layout)

    def embed(self, images: Sequence[bytes]) -> list[bytes]:
        """Packed features for stored pictures."""
        return self.engine.measure_stored(images, self.reads_all_layers).to_bytes()

    def measure(self, pictures: Sequence[Picture]) -> Features:
        if not pictures:
            return self.unpack([])
        pixels = stack_pixels(pictures, self.engine.input_size)
        return self.engine.measure(pixels, self.reads_all_layers, self.reads_patches)

    def measure_stored(self, images: Sequence[bytes]) -> Features:
        """All that `verdicts` needs, for a few pictures."""
        return self.engine.measure_stored(images, self.reads_all_layers, self.reads_patches)


class Loader:
    def __init__(self, sql: Database, serves: bool = False) -> None:
        """One that `serves` compiles each network before it hands it out."""
        self._sql, self._serves = sql, serves
        self._newest: Network | None = None
        """Held, since a version that is about to serve has no learner yet to hold it."""
        self._networks: WeakValueDictionary[str, Network] = WeakValueDictionary()
        self._building = threading.Lock()

    def load(self, name: str, previous: Loaded | None = None) -> Loaded:
        """Reads only what has changed since `previous`."""
        if previous and previous.learner.name == name and learners.is_current(self._sql, previous.learner):
            return previous
        with self._sql.read() as session:
            learner = learners.find(session, name)
            if previous and not _continues(previous.learner, learner):
                previous = None
            version = previous.version if previous else self.version(session, learner.id, learner.model_version)
            if previous and previous.learner.calibration == learner.calibration:
                calibration = previous.judge.calibration
            else:
                calibration = read_calibration(session.get_one(CalibrationRow, learner.id).data)
                if previous and previous.lacks_details:  # the calibration has added them, under the same label revision
                    previous = None
            answers = read_answers(session, learner.id, version, previous)
            names, chosen = classes.names(session, learner.id), sources.settings(session, learner.id)
            announced = classes.announced(session, learner.id)
            same_classes = previous and previous.names.keys() == names.keys()
            current_class_ids = (
                previous.current_class_ids
                if previous and same_classes
                else classes.current_class_ids(session, learner.id)
            )
        model, read = version.network.model, inspecting.patch_reader(self._sql, version.network.engine)
        policy = Policy.of(learner.settings, inspecting.good_class(learner, names, answers.examples.labels, model))
        judge = Judge.of(calibration, answers, previous.judge if previous else None, current_class_ids, policy, read)
        return Loaded(learner, version, judge, names, chosen, current_class_ids, announced)

    def coming_versions(self, learner_ids: Collection[str]) -> list[Version]:
        """Those that a training or a person is about to switch to. While they are held, that delays no frame."""
        with self._sql.read() as session:
            saved = select(TrainingRow.learner_id, TrainingRow.model_version).filter_by(state="running")
            chosen = select(PreparationRow.learner_id, PreparationRow.version).filter_by(
                state="pending", purpose=ACTIVATION
            )
            return [
                self.version(session, learner_id, number)
                for learner_id, number in session.execute(saved.union(chosen)).all()
                if number and learner_id in learner_ids
            ]

    def version(self, session: Session, learner_id: str, number: int) -> Version:
        row = versions.get(session, learner_id, number)
        network = self._networks.get(row.weights)
        if network is None:
            with self._building:
                network = self._networks.get(row.weights) or self._build(session.get_one(WeightsRow, row.weights).data)
                self._networks[row.weights] = self._newest = network
        return Version(number, row.trained_through, network)

    def _build(self, weights: bytes) -> Network:
        model = read_model(weights)
        engine = fastest_engine(model.encoder, best_device())
        if self._serves:
            engine.warm_up()
        return Network(model, engine)


def read_answers(session: Session, learner_id: str, version: Version, previous: Loaded | None = None) -> Answers:
    """Those that have features under this version, which is all of them once it serves."""
    since = previous.learner.label_revision if previous else 0
    columns = FrameRow.id, FrameRow.state, FrameRow.class_id, FrameRow.duplicate_group, FrameRow.held_out
    changed = session.execute(
        select(*columns, FrameRow.added_revision, FeaturesRow.data)
        .outerjoin(FeaturesRow, and_(FeaturesRow.frame == FrameRow.id, FeaturesRow.version == version.number))
        .where(FrameRow.learner_id == learner_id, FrameRow.revision > since)
    ).all()
    if previous and not changed:
        return previous.judge.answers
    live = sorted((row for row in changed if row.state in ANSWERED and row.data), key=_order_added)
    answers = Answers.of(
        Features.from_bytes([row.data for row in live], version.network.engine.layout),
        [
            (row.id, _label(row.state, row.class_id), row.duplicate_group, row.held_out, row.added_revision)
            for row in live
        ],
    )
    return previous.judge.answers.without([row.id for row in changed]) + answers if previous else answers


def _order_added(row: Any) -> tuple[int, int]:
    return row.added_revision, row.id


def _label(state: str, class_id: int | None) -> int:
    return class_id or (JUNK if state == "junk" else IGNORED)


def _continues(before: Learner, after: Learner) -> bool:
    same_version = (before.id, before.model_version) == (after.id, after.model_version)
    return same_version and before.label_revision <= after.label_revision
