"""Turns PCOC's scores into probabilities that can be trusted.

In a thousand dimensions the raw posterior is nearly always 0 or 1. So examples are scored by heads that were fitted
without them, once with their own class present and once with it hidden, and the scales are fitted to those scores.
"""

import json
from dataclasses import asdict, dataclass

import torch
from pydantic import TypeAdapter
from torch import Tensor
from torch.nn import functional

from .answers import Answers
from .gate import Gate
from .pcoc import Prior
from .scoring import Scorer
from .space import Space, fit_space
from .tensorfile import TensorFile, write_parts

_GATE: TypeAdapter[Gate | None] = TypeAdapter(Gate | None)
FOLDS = 5
# The share of a known class's frames that may be called novel. New days differ more than folds do, so it is low.
FALSE_NOVELTY = 0.03
# The default scales count for this many scored examples.
DEFAULT_WEIGHT = 10


@dataclass(frozen=True)
class Scales:
    """These apply to log-probabilities for each dimension, which keeps them alike across backbones."""

    sharpness: float = 25.0
    """An inverse temperature for the choice between classes."""
    novelty_slope: float = 20.0
    novelty_midpoint: float = -0.1
    novelty_cut: float = -0.06

    def novelty(self, odds: Tensor) -> Tensor:
        return torch.sigmoid(self.novelty_slope * (odds - self.novelty_midpoint))


@dataclass(frozen=True)
class Calibration:
    space: Space
    prior: Prior
    scales: Scales
    gate: Gate | None
    """None while it warms up."""

    def to_bytes(self) -> bytes:
        metadata = {"scales": json.dumps(asdict(self.scales)), "gate": _GATE.dump_json(self.gate).decode()}
        return write_parts({"space": vars(self.space), "prior": vars(self.prior)}, metadata)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Calibration":
        file = TensorFile.read(data)
        return cls(
            Space(**file.part("space")),
            Prior(**file.part("prior")),
            Scales(**json.loads(file.metadata["scales"])),
            _GATE.validate_json(file.metadata["gate"]),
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


def try_on(examples: Answers, hidden: Tensor, rule: str, unlabelled: Tensor) -> Trial:
    """Fits a head without the examples marked in hidden [N], and scores those."""
    shown, class_ids = examples[~hidden], examples.labels.unique()
    space, prior = fit_space(rule, shown.features.embedding, shown.labels, unlabelled)
    scorer = Scorer.of(space, prior, space(shown.features.embedding), shown.labels)
    known, new = scorer.score(examples.features.embedding[hidden])
    scores = torch.full((len(known), len(class_ids)), -torch.inf)
    scores[:, torch.searchsorted(class_ids, scorer.head.class_ids)] = known
    return Trial(scores, torch.searchsorted(class_ids, examples.labels[hidden]), new)


def calibrate(examples: Answers, unlabelled: Tensor, rule: str, trained_through: int, gate: Gate | None) -> Calibration:
    """unlabelled [M, D] is a sample of the pool. The encoder has trained on labels up to `trained_through`."""
    space, prior = fit_space(rule, examples.features.embedding, examples.labels, unlabelled)
    unseen = examples.held_out | (examples.added > trained_through)
    folds = examples.groups.unique(return_inverse=True)[1] % FOLDS
    hidings = [hidden for fold in range(FOLDS) if (hidden := unseen & (folds == fold)).any() and not hidden.all()]
    trials = [try_on(examples, hidden, rule, unlabelled) for hidden in hidings]
    if not trials:
        return Calibration(space, prior, Scales(), gate)
    pooled = Trial(*(torch.cat(parts) for parts in zip(*(vars(trial).values() for trial in trials), strict=True)))
    return Calibration(space, prior, _fit_scales(pooled), gate)


def _fit_scales(trial: Trial) -> Scales:
    default, known, unseen = Scales(), trial.odds_when_known(), trial.odds_when_unseen()
    if not len(known):
        return default
    cut = _novelty_cut(known, unseen, default)
    if not len(unseen):
        return Scales(novelty_midpoint=cut + default.novelty_midpoint - default.novelty_cut, novelty_cut=cut)
    count = min(len(known), len(unseen))
    slope, midpoint = _fit_sigmoid(known, unseen)
    return Scales(
        _blend(_fit_sharpness(trial), default.sharpness, count),
        _blend(slope, default.novelty_slope, count),
        _blend(midpoint, default.novelty_midpoint, count),
        cut,
    )


def _novelty_cut(known: Tensor, unseen: Tensor, default: Scales) -> float:
    """Above nearly all known frames and, where unseen classes lie well beyond those, halfway to them."""
    edge = float(known.quantile(1 - FALSE_NOVELTY))
    # With few classes a hidden one lies opposite the rest, much farther out than a truly new one will.
    beyond = min(float(unseen.quantile(FALSE_NOVELTY)) if len(unseen) else torch.inf, default.novelty_cut)
    return _blend(max(edge, (edge + beyond) / 2), default.novelty_cut, len(known))


def _blend(measured: float, assumed: float, count: int) -> float:
    return (count * measured + DEFAULT_WEIGHT * assumed) / (count + DEFAULT_WEIGHT)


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
