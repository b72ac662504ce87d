"""Judges each example with a head that was fitted without it, to find wrong labels and classes that are confused."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from .answers import Answers
from .calibration import try_on
from .folds import in_turn
from .model import Given, stand_ins_of
from .stand_ins import StandIns

SUSPECT_FROM = 0.5


@dataclass(frozen=True)
class Disagreement:
    example_id: int
    class_id: int
    likelier_class_id: int
    doubt: float
    """The probability of the likelier class."""


def disagreements(examples: Answers, rule: str, sharpness: float, given: Given | None = None) -> list[Disagreement]:
    """Wrong labels can outvote a right one beside them, so a head fitted without all the doubted ones may clear it."""
    stand_ins = stand_ins_of(given, examples.features.embedding)
    doubted = list(_doubted(examples, rule, sharpness, stand_ins))
    ids = torch.tensor([one.example_id for one in doubted], dtype=torch.long)
    hidden = torch.isin(examples.groups, examples.groups[torch.isin(examples.ids, ids)])
    if not doubted or hidden.all():
        return doubted
    trial = try_on(examples, hidden, rule, stand_ins=stand_ins)
    cleared = set(examples.ids[hidden][trial.scores.argmax(1) == trial.truth].tolist())
    return [one for one in doubted if one.example_id not in cleared]


def _doubted(examples: Answers, rule: str, sharpness: float, stand_ins: StandIns) -> Iterator[Disagreement]:
    """An example that is alone in its class has nothing to agree with, and is left out."""
    class_ids = torch.cat([examples.labels, stand_ins.labels]).unique()
    for hidden in in_turn(examples):
        trial = try_on(examples, hidden, rule, stand_ins=stand_ins)
        ids, labels = examples.ids[hidden], examples.labels[hidden]
        doubts, columns = (trial.scores * sharpness).softmax(1).max(1)
        for row in (trial.answerable & (columns != trial.truth)).nonzero()[:, 0]:
            yield Disagreement(int(ids[row]), int(labels[row]), int(class_ids[columns[row]]), float(doubts[row]))
