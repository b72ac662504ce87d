"""The default gate's model of a usable picture.

Early batch-norm layers see contrast, sharpness and noise, but not what the picture shows, which keeps junk and
novelty apart. A look is a Gaussian over those layers' log-variances.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

# Each reference frame is also measured at these gains, so that dusk is not junk.
BRIGHTNESSES = (1.0, 0.45, 0.7, 1.2)
# A still scene varies too little to say what an object entering it will do.
SPREAD_FLOOR = 0.07
LEAST_RADIUS = 6.0
MARGIN = 1.5
ENOUGH_EXAMPLES = 20
CORE_SHARE = 0.6
# Unlabelled frames join a look only from well inside it, or a trail of ever worse frames would widen it.
JOINING_DISTANCE = 0.8


@dataclass(frozen=True)
class Look:
    mean: list[float]
    whitening: list[list[float]]
    """Scaled so that the look's edge is at distance 1."""
    verified: bool = False
    """Fitted around frames that a person labelled."""
    source: str | None = None
    """The camera that asked for it."""

    @cached_property
    def _tensors(self) -> tuple[Tensor, Tensor]:
        return torch.tensor(self.mean), torch.tensor(self.whitening)

    def place(self, spread: Tensor) -> Tensor:
        """[N, 8] -> [N, 8], in units of the look's radius."""
        mean, whitening = self._tensors
        return (spread - mean) @ whitening

    def distance(self, spread: Tensor) -> Tensor:
        return self.place(spread).norm(dim=1)


def fit_look(spreads: Tensor, labelled: Tensor, source: str | None = None) -> Look:
    """spreads [N, brightnesses, 8], of frames that may include junk unless marked in labelled [N].

    It grows outward from the labelled frames or, with too few of them, from the tightest majority.
    """
    as_seen, verified = spreads[:, 0], int(labelled.sum()) >= ENOUGH_EXAMPLES
    members = labelled if verified else _tightest_majority(as_seen)
    for _ in range(4):
        members = members | (_enclose(spreads[members]).distance(as_seen) <= JOINING_DISTANCE)
    look = _enclose(spreads[members])
    return Look(look.mean, look.whitening, verified, source)


def _tightest_majority(spread: Tensor) -> Tensor:
    """bool [N], by the concentration steps of the minimum covariance determinant."""
    distance = (spread - spread.median(0).values).norm(dim=1)
    for _ in range(5):
        distance = _enclose(spread[distance <= distance.quantile(CORE_SHARE), None]).distance(spread)
    return distance <= distance.quantile(CORE_SHARE)


def _enclose(spreads: Tensor) -> Look:
    points = spreads.flatten(0, 1)
    mean = points.mean(0)
    covariance = (points - mean).T @ (points - mean) / len(points) + SPREAD_FLOOR**2 * torch.eye(len(mean))
    whitening = torch.linalg.inv(torch.linalg.cholesky(covariance)).T
    radius = max(MARGIN * float(((points - mean) @ whitening).norm(dim=1).quantile(0.995)), LEAST_RADIUS)
    return Look(mean.tolist(), (whitening / radius).tolist())
