"""Turns PCOC's scores into probabilities that can be trusted.

In a thousand dimensions the raw posterior is nearly always 0 or 1. So examples are scored by heads that were fitted
without them, once with their own class present and once with it hidden, and the scales are fitted to those scores.
"""

import json
from dataclasses import asdict, dataclass, replace

import torch
from pydantic import TypeAdapter
from torch import Tensor
from torch.nn import functional

from .answers import Answers
from .gate import Gate
from .model import Given
from .pcoc import Prior
from .scoring import Scorer
from .space import Space, fit_space
from .stand_ins import PseudoExamples, StandIns
from .tensorfile import TensorFile, write_parts

_GATE: TypeAdapter[Gate | None] = TypeAdapter(Gate | None)
FOLDS = 5
# The share of a known class's frames that may be called novel. New days differ more than folds do, so it is low.
FALSE_NOVELTY = 0.03
# The default scales count for this many scored examples.
DEFAULT_WEIGHT = 10
# What one camera's frames have in common makes them all look known, until enough have been seen to centre it away.
CUT_WHEN_UNCENTRED = -0.22
# The assumed cut counts for this many scored examples.
ASSUMED_CUT_WEIGHT = 3
# The share of the examples' right answers that may be lost to the lift of classes that have only stand-ins.
LIFT_COST = 0.08
# A cut fitted to real examples alone would call many frames of a class that has only stand-ins novel.
LEAST_CUT_FOR_GIVEN = -0.02
# The cut for a plain classifier that has no yardstick yet for what is new.
NEVER_NOVEL = 1e3


@dataclass(frozen=True)
class Scales:
    """These apply to log-probabilities for each dimension, which keeps them alike across backbones."""

    sharpness: float = 25.0
    """An inverse temperature for the choice between classes."""
    novelty_slope: float = 20.0
    novelty_midpoint: float = -0.1
    novelty_cut: float = -0.06
    lift: float = 0.0
    """Added, in the choice between classes, to the score of one that has only stand-ins."""

    def cutting_at(self, cut: float) -> "Scales":
        """The probability of novelty moves with the cut."""
        return replace(self, novelty_midpoint=self.novelty_midpoint + cut - self.novelty_cut, novelty_cut=cut)

    def novelty(self, odds: Tensor) -> Tensor:
        return torch.sigmoid(self.novelty_slope * (odds - self.novelty_midpoint))


@dataclass(frozen=True)
class Calibration:
    space: Space
    prior: Prior
    scales: Scales
    gate: Gate | None
    """None while it warms up."""
    given: PseudoExamples

    def to_bytes(self) -> bytes:
        metadata = {"scales": json.dumps(asdict(self.scales)), "gate": _GATE.dump_json(self.gate).decode()}
        return write_parts({"space": vars(self.space), "prior": vars(self.prior), "given": vars(self.given)}, metadata)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Calibration":
        file = TensorFile.read(data)
        return cls(
            Space(**file.part("space")),
            Prior(**file.part("prior")),
            Scales(**json.loads(file.metadata["scales"])),
            _GATE.validate_json(file.metadata["gate"]),
            PseudoExamples(**file.part("given")),
        )


@dataclass(frozen=True)
class Trial:
    """Scores for examples that the head did not see."""

    scores: Tensor
    """[N, K] for each dimension; -inf for a class that the head lacked."""
    truth: Tensor
    """[N]: the right column."""
    new: Tensor
    """[N]: the score of a new class."""
    given_shares: Tensor
    """[N, K]: how much of each class rested on stand-ins."""

    @property
    def answerable(self) -> Tensor:
        """bool [N]: the head had the example's class."""
        return self.scores.gather(1, self.truth[:, None])[:, 0].isfinite()

    def odds_when_known(self) -> Tensor:
        return novelty_odds(self.scores, self.new)[self.answerable]

    def odds_when_unseen(self) -> Tensor:
        odds = novelty_odds(self.scores.scatter(1, self.truth[:, None], -torch.inf), self.new)
        return odds[odds.isfinite()]


def novelty_odds(scores: Tensor, new: Tensor) -> Tensor:
    """[N, K] and [N] -> [N]: a new class against the best known one, or inf when there is none."""
    return new - functional.pad(scores, (0, 1), value=-torch.inf).amax(1)


def _fit(examples: Answers, rule: str, unlabelled: Tensor, stand_ins: StandIns, learnt: Prior | None) -> Scorer:
    embeddings, labels = examples.features.embedding, examples.labels
    space, prior = fit_space(rule, *stand_ins.beside(embeddings, labels), unlabelled)
    if learnt and rule == "paper":
        prior = learnt
    return Scorer.of(space, prior, space(embeddings), labels, stand_ins.placed(space))


def try_on(
    examples: Answers,
    hidden: Tensor,
    rule: str,
    unlabelled: Tensor,
    stand_ins: StandIns | None = None,
    learnt: Prior | None = None,
) -> Trial:
    """Fits a head without the examples marked in hidden [N], and scores those."""
    stand_ins = stand_ins or StandIns.none(unlabelled.shape[1])
    scorer = _fit(examples[~hidden], rule, unlabelled, stand_ins, learnt)
    class_ids = torch.cat([examples.labels, stand_ins.labels]).unique()
    known, new = scorer.score(examples.features.embedding[hidden])
    scores, shares = torch.full((len(known), len(class_ids)), -torch.inf), torch.zeros(len(known), len(class_ids))
    columns = torch.searchsorted(class_ids, scorer.head.class_ids)
    scores[:, columns], shares[:, columns] = known, scorer.given.shares(scorer.head)
    return Trial(scores, torch.searchsorted(class_ids, examples.labels[hidden]), new, shares)


def calibrate(
    examples: Answers,
    unlabelled: Tensor,
    rule: str,
    trained_through: int,
    gate: Gate | None,
    given: Given | None = None,
    learnt: Prior | None = None,
) -> Calibration:
    """unlabelled [M, D] is a sample of the pool. The encoder has trained on labels up to `trained_through`.

    `given` and `learnt` are the classes and the prior that came with a user's model.
    """
    real = torch.cat([examples.features.embedding, unlabelled])
    stand_ins = given.stand_ins(real) if given else StandIns.none(real.shape[1])
    scorer = _fit(examples, rule, unlabelled, stand_ins, learnt)
    unseen = examples.held_out | (examples.added > trained_through)
    folds = examples.groups.unique(return_inverse=True)[1] % FOLDS
    hidings = [hidden for fold in range(FOLDS) if (hidden := unseen & (folds == fold)).any() and not hidden.all()]
    trials = [try_on(examples, hidden, rule, unlabelled, stand_ins, learnt) for hidden in hidings]
    scales = _assumed_scales(scorer.space)
    if trials:
        pooled = Trial(*(torch.cat(parts) for parts in zip(*(vars(trial).values() for trial in trials), strict=True)))
        scales = replace(_fit_scales(pooled, scales), lift=_fit_lift(pooled, stand_ins.most_lift))
    if not stand_ins.measured:
        scales = scales.cutting_at(NEVER_NOVEL)
    elif given:
        least = _blend(LEAST_CUT_FOR_GIVEN, LEAST_CUT_FOR_GIVEN + stand_ins.leeway, len(unlabelled))
        scales = scales.cutting_at(max(scales.novelty_cut, least))
    return Calibration(scorer.space, scorer.head.prior, scales, gate, scorer.given)


def _fit_lift(trial: Trial, most: float) -> float:
    """Nothing can score the given classes themselves, so they get as much as the other classes can afford."""
    own = trial.truth[:, None]
    right = trial.answerable & (trial.scores.argmax(1) == trial.truth)
    if not most or not right.any():
        return 0.0
    gains = (trial.given_shares - trial.given_shares.gather(1, own)).clamp(min=1e-6)
    losing_at = ((trial.scores.gather(1, own) - trial.scores) / gains).scatter(1, own, torch.inf).amin(1)
    return float(losing_at[right].clamp(max=most).quantile(LIFT_COST))


def _assumed_scales(space: Space) -> Scales:
    centred, share = Scales(), 0.0 if space.uncentred is None else float(space.uncentred)
    return centred.cutting_at(centred.novelty_cut + share * (CUT_WHEN_UNCENTRED - centred.novelty_cut))


def _fit_scales(trial: Trial, default: Scales) -> Scales:
    known, unseen = trial.odds_when_known(), trial.odds_when_unseen()
    if not len(known):
        return default
    cut = _novelty_cut(known, unseen, default)
    if not len(unseen):
        return default.cutting_at(cut)
    count = min(len(known), len(unseen))
    slope, midpoint = _fit_sigmoid(known, unseen)
    return Scales(
        _blend(_fit_sharpness(trial), default.sharpness, count),
        _blend(slope, default.novelty_slope, count),
        min(_blend(midpoint, default.novelty_midpoint, count), cut),  # a novel frame is likelier new than not
        cut,
    )


def _novelty_cut(known: Tensor, unseen: Tensor, default: Scales) -> float:
    """Above nearly all known frames and, where unseen classes lie well beyond those, halfway to them."""
    edge = float(known.quantile(1 - FALSE_NOVELTY))
    # With few classes a hidden one lies opposite the rest, much farther out than a truly new one will.
    beyond = min(float(unseen.quantile(FALSE_NOVELTY)) if len(unseen) else torch.inf, Scales().novelty_cut)
    return _blend(max(edge, (edge + beyond) / 2), default.novelty_cut, len(known), ASSUMED_CUT_WEIGHT)


def _blend(measured: float, assumed: float, count: int, weight: int = DEFAULT_WEIGHT) -> float:
    return (count * measured + weight * assumed) / (count + weight)


def _fit_sharpness(trial: Trial) -> float:
    scores, truth = trial.scores[trial.answerable], trial.truth[trial.answerable]
    candidates = torch.logspace(0, 2.5, 51)
    losses = torch.stack([functional.cross_entropy(scores * sharpness, truth) for sharpness in candidates])
    # Flawless examples would push it without end. Settle within half a mistake of the best.
    return float(candidates[losses <= losses.min() + 0.5 / len(truth)][0])


def _fit_sigmoid(known: Tensor, unseen: Tensor) -> tuple[float, float]:
    """Platt scaling with both sides weighted alike, since label counts say nothing of how often a class is new."""
    midpoints = torch.linspace(float(known.median()), float(unseen.median()), 41)[:, None]
    slopes = torch.logspace(0, 2, 21)
    losses = torch.stack(
        [
            functional.softplus(slope * (known - midpoints)).mean(1)
            + functional.softplus(slope * (midpoints - unseen)).mean(1)
            for slope in slopes
        ]
    )
    slope, midpoint = divmod(int(losses.argmin()), len(midpoints))
    return float(slopes[slope]), float(midpoints[midpoint])
