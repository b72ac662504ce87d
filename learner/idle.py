"""Spares the scheduler from asking, twice a second, what each of many idle learners is waiting for."""

from cachetools import TTLCache
from sqlalchemy import select
from sqlalchemy.orm import Session

from ..contract.trainings import UNFINISHED
from ..store.sql import learners
from ..store.sql.learners import Learner
from ..store.sql.tables import PreparationRow, TrainingRow
from ..store.stores import Stores
from .due import Due, due

SECONDS, MOST_LEARNERS = 5, 10_000
"""Work that only frames or time bring, such as a pool that has grown, is noticed this much later at worst."""


class Idle:
    """The learners that were last found with nothing to do."""

    def __init__(self) -> None:
        self._as_found = TTLCache[str, Learner](MOST_LEARNERS, SECONDS)

    def others_due(self, stores: Stores, session: Session) -> list[tuple[Learner, Due]]:
        """Whatever a person does changes the learner's row, or asks for a training or a preparation."""
        training = select(TrainingRow.learner_id).where(TrainingRow.state.in_(UNFINISHED))
        asking = set(session.scalars(training.union(select(PreparationRow.learner_id).filter_by(state="pending"))))
        found = [
            (learner, due(stores, session, learner))
            for learner in learners.every(session)
            if learner.id in asking or self._as_found.get(learner.id) != learner
        ]
        for learner, work in found:
            if work.busy:
                self._as_found.pop(learner.id, None)
            else:
                self._as_found[learner.id] = learner
        return found
