"""What work a learner is waiting for. The scheduler and the `busy` flag both read this."""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from redis import RedisError
from sqlalchemy import case, exists, func, select
from sqlalchemy.orm import Session

from ..contract.trainings import LEAST_TESTED
from ..contract.values import now
from ..store.redis.frame_store import frame_stores, pool_and_quarantine
from ..store.sql import examples, learners, leases, preparations, readiness, trainings, versions
from ..store.sql.database import count_rows
from ..store.sql.learners import Learner
from ..store.sql.tables import CalibrationRow, ChangeRow, FrameRow, TrainingRow
from ..store.stores import Stores

# A large learner gains little from a few more labels.
LEAST_NEW_SHARE = 0.2
# An import should end before its training starts, but steady labelling must not put it off for ever.
QUIET, LONGEST_WAIT = timedelta(seconds=10), timedelta(minutes=5)
CALIBRATION_REST = timedelta(seconds=2)
# A calibration costs as much for one new label as for many. So while labels keep coming, it waits for this share.
CALIBRATED_SHARE, LABELLING_PAUSE, LONGEST_CALIBRATION_REST = 0.05, timedelta(seconds=1), timedelta(minutes=1)
# Each calibration brings one turn of judging the pool again. The rest waits for a pause, as the next label outdates it.
JUDGING_REST = timedelta(seconds=5)
INSPECTION_NEEDS_NONE = (
    "An inspection learns from each label without a training, which would make it overlook new kinds of defect."
)


@dataclass(frozen=True)
class Due:
    calibration: bool
    calibration_rested: bool
    """One is due, and need wait no longer."""
    embedding: bool
    eviction: bool
    judging: bool
    judging_rested: bool
    preparation: bool
    preparation_needs_worker: bool
    readiness: bool
    new_training: bool
    labelling_paused: bool
    training_unfinished: bool
    training_needs_worker: bool

    @property
    def busy(self) -> bool:
        upkeep = self.calibration or self.embedding or self.eviction or self.judging or self.preparation
        return upkeep or self.readiness or self.new_training or self.training_unfinished

    @property
    def upkeep(self) -> bool:
        rested = self.calibration_rested or (self.judging and self.judging_rested)
        return rested or self.embedding or self.eviction or self.preparation_needs_worker or self.readiness


def due(stores: Stores, session: Session, learner: Learner, waits_for_pause: bool = True) -> Due:
    """Unless it `waits_for_pause`, upkeep that could wait for the next label counts as due now."""
    calibration = session.get_one(CalibrationRow, learner.id)
    waiting = trainings.unfinished(session, learner.id)
    behind = not readiness.is_calibrated(session, learner)
    embedding = eviction = judging = False
    with suppress(RedisError):
        pool, quarantine = pool_and_quarantine(stores, learner)
        behind |= len(pool) >= max(calibration.due_at_pool_size, 1)
        embedding = any(store.outdated(1) for store in (pool, quarantine))
        eviction = any(store.needs_trimming() for store in frame_stores(stores, learner))
        judging = any(store.count_unjudged() > 0 for store in (pool, quarantine))
    # Absolute, since a clock can be set back.
    calibration_age = abs(now() - calibration.created_at) if waits_for_pause else timedelta.max
    activating = preparations.is_activating(session, learner.id)  # a training would start from the old version
    new_training = not (waiting or activating) and enough_is_new(session, learner)
    return Due(
        calibration=behind,
        calibration_rested=behind and _is_time_to_calibrate(session, calibration, calibration_age),
        embedding=embedding,
        eviction=eviction,
        judging=judging,
        judging_rested=not behind and calibration_age > JUDGING_REST,
        preparation=preparations.any_pending(session, learner.id),
        preparation_needs_worker=preparations.needs_worker(session, learner.id),
        readiness=not behind and readiness.is_outdated(session, learner),
        new_training=new_training,
        labelling_paused=new_training and labelling_paused(session, learner),
        training_unfinished=bool(waiting),
        training_needs_worker=bool(waiting) and not activating and not leases.is_held(waiting[0]),
    )


def _is_time_to_calibrate(session: Session, calibration: CalibrationRow, age: timedelta) -> bool:
    if not CALIBRATION_REST < age < LONGEST_CALIBRATION_REST:
        return age > CALIBRATION_REST
    learner_id, covered = calibration.learner_id, calibration.label_revision
    if not _was_labelling(session, learner_id, covered, now(), LABELLING_PAUSE):
        return True
    changed = count_rows(session, FrameRow.learner_id == learner_id, FrameRow.revision > covered)
    return changed >= CALIBRATED_SHARE * examples.count(session, learner_id)


def queue_automatic_training(stores: Stores, learner_id: str) -> None:
    """Unless another worker's tick just has."""
    with stores.sql.write() as session:
        locked = learners.lock(session, learner_id)
        if not trainings.unfinished(session, learner_id) and enough_is_new(session, Learner.of(locked)):
            trainings.request(session, locked, "automatic")


def enough_is_new(session: Session, learner: Learner) -> bool:
    return _why_not_due(session, learner) is None


def why_training(session: Session, learner: Learner) -> str:
    """In plain words, why a training is or is not about to start by itself."""
    if waiting := trainings.unfinished(session, learner.id):
        return "A training is running." if waiting[0].state == "running" else "A training is waiting for a worker."
    return _why_not_due(session, learner) or "A training is due, and starts when labelling pauses."


def _why_not_due(session: Session, learner: Learner) -> str | None:
    settings = learner.settings
    if settings.task == "inspect":
        return INSPECTION_NEEDS_NONE
    if not settings.auto_train:
        return "No training starts by itself, because `auto_train` is off."
    if not settings.auto_promote:
        return "No training starts by itself, because `auto_promote` is off. Activating a version by hand turns it off."
    own = FrameRow.learner_id == learner.id, FrameRow.state == "example"
    changed = count_rows(session, *own, FrameRow.revision > _last_tried(session, learner))
    # New labels add to the total too, so a share s of it takes s / (1 - s) of what is unchanged.
    unchanged = examples.count(session, learner.id) - changed
    needed = max(settings.train_after, math.ceil(unchanged * LEAST_NEW_SHARE / (1 - LEAST_NEW_SHARE)))
    if changed < needed:
        return f"The next training needs {needed} new or changed labels, and has {changed}."
    if (session.scalar(select(func.count(FrameRow.class_id.distinct())).where(*own)) or 0) < 2:
        return "A training needs examples of at least two classes."
    trained_through = versions.get(session, learner.id, learner.model_version).trained_through
    learnt = func.max(case((~FrameRow.held_out & (FrameRow.added_revision <= trained_through), 1), else_=0))
    fresh = select(FrameRow.duplicate_group).where(*own).group_by(FrameRow.duplicate_group).having(learnt == 0)
    if (distinct := session.scalar(select(func.count()).select_from(fresh.subquery())) or 0) < LEAST_TESTED:
        return (
            f"A training must be tested on {LEAST_TESTED} different examples that the serving version has not learnt, "
            f"and there are {distinct}. Frames that look nearly the same count once."
        )
    return None


def _last_tried(session: Session, learner: Learner) -> int:
    """A training that failed or was cancelled counts too, or it would start again at once.

    One from before a change of backbone does not, since the serving version has learnt nothing from it.
    """
    tried = select(func.max(TrainingRow.label_revision)).where(TrainingRow.learner_id == learner.id)
    if learner.model_version > 1:
        serving = versions.get(session, learner.id, learner.model_version)
        if not (serving.trained_through or serving.uploaded):
            tried = tried.where(TrainingRow.created_at >= serving.created_at)
    return session.scalar(tried) or 0


def labelling_paused(session: Session, learner: Learner) -> bool:
    was_labelling = partial(_was_labelling, session, learner.id, _last_tried(session, learner), pause=QUIET)
    return not was_labelling(now()) or was_labelling(now() - LONGEST_WAIT)


def _was_labelling(session: Session, learner_id: str, revision: int, time: datetime, pause: timedelta) -> bool:
    """Only changes after that revision count."""
    since = ChangeRow.learner_id == learner_id, ChangeRow.revision > revision
    return bool(session.scalar(select(exists().where(*since, ChangeRow.at.between(time - pause, time)))))
