"""The default head: PCOC on a learner's own weighting of the features, with several components for each class.

Distances are whitened by the scatter within classes, so what varies inside a class counts for little. Frames and
means are then compared as directions. Their lengths mostly tell how busy a picture is and how many labels a class has,
and would drown a rare class. A class scores what its best component does: the whole class, a cluster of its examples,
or a single one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import torch
from torch import Tensor
from torch.nn import functional

from ..appending import RowProducts
from ..encoder.features import Features
from .class_sums import ClassSums, added_up, class_sums, within_class_residuals
from .components import ALONE, NO_CLUSTER, clusters_within_classes
from .pcoc import DISCOUNT, Prior, condition
from .protocol import Head, Score
from .unlabelled import Unlabelled
from .weighting import WEIGHED_ON, group_weights, standardising

FITTED_ON, ASSIGNED = 1024, 2048
"""The most examples that the whitening is measured on, and that are given a component. More would cost cubic time."""
WHITENED_DIRECTIONS, STRONGEST_WHITENING = 256, 40.0
BETWEEN_CLASSES = 0.1
"""PCOC's v0, as a share of the whole variance."""
HALF_TRUST = 2
"""Toward the prior mean, a class of this many examples counts half as much as a large one."""
PRIOR_WEIGHT = 0.02
"""Of a component's log prior, beside a score. It is about one over the usual inverse temperature."""
MOST_ALONE = 128
"""Examples that are components of their own. Each costs every frame a comparison."""
RIVAL_WEIGHT, DISTANCE_WEIGHT, WITHIN_REACH = 0.5, 0.5, 0.97
"""A frame seems newer when a second class fits it too, and when it lies farther out than this share of the examples."""
POOL_NEIGHBOURS, POOL_WEIGHT, POOL_HELPS_UP_TO = 8, 4, 512
"""An example's neighbours in the pool count as one more example, to at most 4 a class, while there are few labels."""
ASSUMED_CUT = -0.3


@dataclass(frozen=True)
class PcocMixture(Head):
    clear_lead: ClassVar[float] = 0.3

    centre: Tensor
    scale: Tensor
    """[D] each."""
    damped: Tensor
    """U [D, R]. Whitened, two points' product is x·y − xU·yU, so no matrix of D × D is needed."""
    reach: Tensor
    """The squared distance from the centre within which most examples lie."""
    pooled: ClassSums
    """For each class of few examples, its neighbours in the pool, which make its mean less noisy."""

    @classmethod
    def fit(cls, examples: Features, labels: Tensor, unlabelled: Unlabelled, learnt_prior: Prior | None) -> Self:
        """A learnt prior describes embeddings that are not whitened, so it is not used."""
        rows = _spread_over_classes(labels, FITTED_ON)
        seen, own, (sums, squares) = examples.with_details[rows], labels[rows], unlabelled.sums
        count = len(seen) + len(unlabelled.with_details) + 1  # a frame of zeros, or two examples would be opposites
        mean, scale = standardising(count, sums + seen.sum(0), squares + seen.square().sum(0), examples.layout)
        some = _spread_over_classes(own, WEIGHED_ON)
        scale = scale * group_weights((seen[some] - mean) * scale, own[some], examples.layout)
        points = (seen - mean) * scale
        centre = mean + _prior_mean(points, own) / scale
        reach = torch.cat([((seen - centre) * scale).square().sum(1), torch.ones(1)]).quantile(WITHIN_REACH)
        head = cls(centre, scale, _damping(points, own), reach, class_sums(points[:0], own[:0]))
        return replace(head, pooled=head._neighbours_in_pool(examples, labels, unlabelled))

    def project(self, frames: Features) -> Tensor:
        """Details that a stored frame lacks count as usual."""
        return ((frames.with_details - self.centre) * self.scale).nan_to_num(0.0)

    def condition(self, classes: ClassSums, components: ClassSums, imported: Tensor) -> Score:
        pooled = self.pooled.remapped({class_id: class_id for class_id in classes.class_ids.tolist()})
        class_ids, counts, sums = map(torch.cat, zip(added_up([classes, pooled]), components, strict=True))
        columns, means = torch.searchsorted(classes.class_ids, class_ids), sums.div_(counts[:, None])
        squares, damped = means.norm(dim=1).square(), self._damp_means(means)
        slopes, offsets = _predictive(counts)
        slopes = slopes / _lengths(squares, damped)
        shares = (counts - DISCOUNT) / (counts[columns] - DISCOUNT)
        offsets = offsets + PRIOR_WEIGHT * shares.log()

        def score(points: Tensor) -> tuple[Tensor, Tensor]:
            own_squares, own_damped, products = points.square().sum(1), points @ self.damped, points @ means.T
            fits = (products - own_damped @ damped.T) / _lengths(own_squares, own_damped)[:, None] * slopes + offsets
            known = fits[:, : len(classes.counts)].scatter_reduce(1, columns.expand_as(fits), fits, "amax")
            # A direction cannot tell a frame that lies far beyond all that was seen.
            nearest = functional.pad(squares - 2 * products, (0, 1)).amin(1) + own_squares
            rival = functional.pad(known, (0, 2), value=-1).topk(2).values[:, 1]
            return known, DISTANCE_WEIGHT * (nearest / self.reach).clamp(min=1).log() + RIVAL_WEIGHT * rival

        return score

    def assign(self, examples: Features, labels: Tensor) -> Tensor:
        """The examples that the clusters explain worst stand alone, so that a correction keeps its effect."""
        components, rows = torch.full_like(labels, NO_CLUSTER), torch.arange(len(labels))[-ASSIGNED:]
        if len(labels) <= MOST_ALONE:
            return components.fill_(ALONE)
        points, own = self.project(examples[rows]), labels[rows]
        components[rows] = clusters_within_classes(points, own)
        classes = class_sums(points, own)
        known, new = self.condition(classes, class_sums(points[:0], own[:0]), torch.empty(0))(points)
        column = torch.searchsorted(classes.class_ids, own)[:, None]
        misfit = torch.maximum(new, known.scatter(1, column, -torch.inf).amax(1)) - known.gather(1, column)[:, 0]
        components[rows[misfit.topk(MOST_ALONE).indices]] = ALONE
        return components

    def assumed_novelty_cut(self) -> float:
        return ASSUMED_CUT

    def to_tensors(self) -> dict[str, Tensor]:
        class_ids, counts, sums = self.pooled
        pooled = {"pooled_ids": class_ids, "pooled_counts": counts, "pooled_sums": sums}
        return {"centre": self.centre, "scale": self.scale, "damped": self.damped, "reach": self.reach, **pooled}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        pooled = ClassSums(tensors["pooled_ids"], tensors["pooled_counts"], tensors["pooled_sums"])
        return cls(tensors["centre"], tensors["scale"], tensors["damped"], tensors["reach"], pooled)

    @cached_property
    def _damp_means(self) -> RowProducts:
        """A label moves one mean and adds another, while frames wait."""
        return RowProducts(self.damped)

    def _neighbours_in_pool(self, examples: Features, labels: Tensor, unlabelled: Unlabelled) -> ClassSums:
        """Only frames that are nearer to an example of this class than to any other example."""
        if not 0 < len(labels) <= POOL_HELPS_UP_TO or len(unlabelled.with_details) < POOL_NEIGHBOURS:
            return self.pooled
        points, pool = self.project(examples), (unlabelled.with_details - self.centre) * self.scale
        damped, pool_damped = points @ self.damped, pool @ self.damped
        cosines = (points @ pool.T - damped @ pool_damped.T) / _lengths(pool.square().sum(1), pool_damped)
        cosines = cosines / _lengths(points.square().sum(1), damped)[:, None]
        nearest = cosines.topk(POOL_NEIGHBOURS).indices
        weights = (labels[cosines.argmax(0)][nearest] == labels[:, None]) / POOL_NEIGHBOURS
        neighbours = functional.embedding_bag(nearest, pool, mode="sum", per_sample_weights=weights)
        class_ids, counts, sums = added_up([ClassSums(labels, weights.sum(1), neighbours)])
        share = (POOL_WEIGHT / counts).clamp(max=1)
        return ClassSums(class_ids, counts * share, sums * share[:, None])


def _predictive(counts: Tensor) -> tuple[Tensor, Tensor]:
    """PCOC's ln p(z | component) − ln p(z | new), as a line in the cosine: slopes [C] and offsets [C].

    z has length 1 and each mean √v0. It is for each dimension, in units of √v0, and near 0 at a right angle.
    """
    prior = Prior.splitting(torch.zeros(1), 1.0, 1 - BETWEEN_CLASSES)
    variances = condition(prior, counts, counts, torch.zeros(len(counts), 1)).variances
    offsets = (1 - (1 + prior.variance) / variances - variances.log()) / 2
    return 1 / variances, (offsets + prior.variance / 2) / prior.variance.sqrt()


def _lengths(squares: Tensor, damped: Tensor) -> Tensor:
    """Whitened [N], from the points' squared lengths [N] and their products with U [N, R]."""
    return ((squares - damped.square().sum(1)).clamp(min=0) + 1e-4).sqrt()


def _prior_mean(points: Tensor, labels: Tensor) -> Tensor:
    """PCOC's m0 [D], halfway between the mean of all frames, which is 0, and that of the classes.

    At the first, a class that fills the pool would have no direction. The second is noisy where a class is rare.
    """
    _, counts, sums = class_sums(points, labels)
    trust = counts / (counts + HALF_TRUST)
    return (trust / trust.sum() / counts) @ sums / 2


def _damping(points: Tensor, labels: Tensor) -> Tensor:
    """U [D, R], for the directions in which the classes scatter most. All others are taken to scatter alike."""
    residuals, _ = within_class_residuals(points, labels)
    gram = residuals @ residuals.T
    scatter, mixes = (each.flip(-1) for each in torch.linalg.eigh(gram))
    strength = min(_ledoit_wolf(gram, points.shape[1]), STRONGEST_WHITENING)
    rest = float(scatter[WHITENED_DIRECTIONS]) / 2 if len(scatter) > WHITENED_DIRECTIONS else 0.0
    kept = (scatter[:WHITENED_DIRECTIONS] > max(rest, 1e-4)).nonzero()[:, 0]
    removed = 1 - (1 + strength * max(rest, 0)) / (1 + strength * scatter[kept])
    return residuals.T @ (mixes[:, kept] * (removed / scatter[kept]).sqrt())


def _ledoit_wolf(gram: Tensor, dimensions: int) -> float:
    """The c for which I + c × scatter is nearest to the true covariance, up to scale. gram [N, N] is the residuals'."""
    squares, trace = float(gram.square().sum()), float(gram.trace())
    noise = float(gram.diagonal().square().sum()) - squares / max(len(gram), 1)
    shape = squares - trace**2 / dimensions
    return max(shape - noise, 0) * dimensions / max(noise * trace, 1e-12)


def _spread_over_classes(labels: Tensor, most: int) -> Tensor:
    """At most that many rows, in runs of one class, so that even very many classes show their scatter."""
    if len(labels) <= most:
        return torch.arange(len(labels))
    starts = torch.linspace(0, len(labels) - 4, most // 4).long()
    return labels.argsort(stable=True)[(starts[:, None] + torch.arange(4)).flatten().unique()]
