"""Gathers a model version with what the learner has been taught, to be used elsewhere."""

from contextlib import suppress
from dataclasses import replace

from redis import RedisError

from ..models.answers import Answers
from ..models.calibration import Calibration
from ..models.checkpoint import Checkpoint
from ..models.snapshot import About, Snapshot
from .answering import Outdated
from .calibrating import EMBED_AT_MOST, fit
from .loading import Loaded, Loader, Version, read_answers
from .shelf import Shelf
from .stores import Stores
from .switching import fill_features


def checkpoint(stores: Stores, loader: Loader, serving: Loaded, number: int) -> Checkpoint:
    version, answers = _taught(stores, loader, serving, number)
    model, pooled = version.network.model.inherited(serving.heirs), list[bytes]()
    if model.given:  # only classes without examples are derived from the pool
        with suppress(RedisError):
            pool = Shelf(stores, serving.learner, "pool")
            pooled = list(pool.read("image", pool.at_random(EMBED_AT_MOST)).values())
    unlabelled = version.network.engine.measure_stored(pooled).embedding
    return Checkpoint.of_learner(model, answers.examples, version.trained_through, unlabelled, serving.names)


def snapshot(stores: Stores, loader: Loader, serving: Loaded, number: int) -> Snapshot:
    """Of the serving version as it answers now, or of another as it would once activated."""
    learner, (version, answers) = serving.learner, _taught(stores, loader, serving, number)
    if version is serving.version:  # its given classes may have been merged or deleted since the calibration
        calibration = replace(serving.judge.calibration, given=serving.judge.scorer.given)
    else:
        calibration = Calibration.from_bytes(fit(stores, serving, version, answers).data)
    about = About(
        learner=learner.name,
        model_version=number,
        label_revision=learner.label_revision,
        names=serving.names,
        novelty_threshold=learner.settings.novelty_threshold,
        stored_size=learner.settings.stored_size,
    )
    return Snapshot(about, version.network.model.encoder, calibration, answers)


def _taught(stores: Stores, loader: Loader, serving: Loaded, number: int) -> tuple[Version, Answers]:
    """The version, and the answers as it sees them."""
    if number == serving.version.number:
        return serving.version, serving.judge.answers
    with stores.sql.read() as session:
        version = loader.version(session, serving.learner.id, number)
    fill_features(stores, serving.learner.id, version)
    with stores.sql.read() as session:
        answers = read_answers(session, serving.learner.id, version)
    if not set(answers.examples.labels.tolist()) <= serving.names.keys():
        raise Outdated  # a class was made meanwhile
    return version, answers
