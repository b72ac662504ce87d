"""Counts for the metrics, over every learner."""

from collections import Counter
from dataclasses import dataclass
from typing import get_args

from sqlalchemy import func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from ..contract.trainings import UNFINISHED, TrainingState
from . import learners
from .learners import Learner
from .tables import ChangeRow, FrameRow, TrainingRow

_ANSWERS = ("labelled", "junk", "ignored")
_OUTCOMES = [state for state in get_args(TrainingState) if state not in UNFINISHED]


@dataclass(frozen=True)
class Tally:
    learner: Learner
    examples: int
    answers: dict[str, int]
    trainings: dict[str, int]
    """Those that have ended, by outcome."""
    unfinished_trainings: int


def tallies(session: Session) -> list[Tally]:
    def count(owner: InstrumentedAttribute[str], kind: InstrumentedAttribute[str]) -> Counter[tuple[str, str]]:
        rows = session.execute(select(owner, kind, func.count()).group_by(owner, kind))
        return Counter({(learner_id, value): number for learner_id, value, number in rows})

    frames, changes = count(FrameRow.learner_id, FrameRow.state), count(ChangeRow.learner_id, ChangeRow.change)
    trainings = count(TrainingRow.learner_id, TrainingRow.state)
    return [
        Tally(
            learner,
            frames[learner.id, "example"],
            {answer: changes[learner.id, answer] for answer in _ANSWERS},
            {outcome: trainings[learner.id, outcome] for outcome in _OUTCOMES},
            sum(trainings[learner.id, state] for state in UNFINISHED),
        )
        for learner in learners.every(session)
    ]
