"""The space in which PCOC's isotropic Gaussians are fitted, and the prior that goes with it."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from .pcoc import Prior, estimate_prior, within_class_residuals

LEAST_SHRINKAGE = 0.3
# The degrees of freedom at which the measured covariance gets half of its final weight.
HALF_TRUST = 300
# Whitening makes its own examples look tighter than new frames will, so a measured noise variance is too small.
NOISE_SHARE = 0.7
# The centre is pulled toward zero by this many frames, or one class's worth, or a lone class would be centred away.
CENTRE_PSEUDO_COUNT = 5


@dataclass(frozen=True)
class Space:
    """With no centre, embeddings are used as they are, as in the paper."""

    centre: Tensor | None = None
    whitening: Tensor | None = None
    uncentred: Tensor | None = None
    """How far the frames still point one way after centring, from 0 to 1."""

    def __call__(self, embeddings: Tensor) -> Tensor:
        """[N, D] -> [N, D]. The last step to unit length stops a busy picture from seeming far from every class."""
        if self.centre is None:
            return embeddings
        centred = functional.normalize(embeddings) - self.centre
        return functional.normalize(centred if self.whitening is None else centred @ self.whitening)


def fit_space(rule: str, embeddings: Tensor, labels: Tensor, unlabelled: Tensor) -> tuple[Space, Prior]:
    """embeddings [N, D] with labels [N], and a sample [M, D] of the pool."""
    if rule == "paper":
        return Space(), estimate_prior(embeddings, labels, unlabelled)
    directions, dimensions = functional.normalize(embeddings), embeddings.shape[1]
    everything = torch.cat([directions, functional.normalize(unlabelled)])
    classes = max(len(labels.unique()), 1)
    centre = everything.sum(0) / (len(everything) + max(CENTRE_PSEUDO_COUNT, len(everything) / classes))
    uncentred = functional.normalize(everything - centre).mean(0).norm() if len(everything) else torch.tensor(1.0)
    whitening = _whitening(*within_class_residuals(directions, labels))
    space = Space(centre, whitening, uncentred)
    return space, Prior.splitting(torch.zeros(dimensions), 1 / dimensions, NOISE_SHARE)


def _whitening(residuals: Tensor, freedom: int) -> Tensor | None:
    """[D, D], from the covariance that the classes share, shrunk toward a multiple of the identity."""
    scatter = residuals.T @ residuals
    if scatter.trace() < 1e-6:
        return None
    identity = torch.eye(len(scatter))
    trust = (1 - LEAST_SHRINKAGE) * freedom / (freedom + HALF_TRUST)
    covariance = trust * scatter / scatter.diagonal().mean() + (1 - trust) * identity
    return torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), identity, upper=False).T.contiguous()
