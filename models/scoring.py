"""PCOC's head on a set of examples, scoring in units that are alike across backbones.

The paper's score is the log joint for each dimension. The default space is a sphere, where Gaussians whose means have
one length and one variance rank by cosine alone, and a new class is equally likely everywhere. So there a class
scores the cosine to its posterior mean, a new one zero, and how many labels it happens to have favours nobody.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from .pcoc import Head, Prior
from .space import Space
from .stand_ins import PseudoExamples

# One Gaussian cannot hold a class with several looks, and a correction moves its mean by only 1/n. So this many of a
# class's nearest examples, which a lone wrong label cannot make up, take the mean's place if they fit clearly better.
PRECEDENTS, CLEARLY_BETTER = 3, 0.1
# A lead means more between two low scores than between two high ones. Their roots suit one temperature.
ROOT_SOFTENING = 0.1


@dataclass(frozen=True)
class Scorer:
    space: Space
    head: Head
    points: Tensor
    """[examples, D], in the space."""
    columns: Tensor
    """[examples]: each one's class, as a column of the scores."""
    given: PseudoExamples
    """What stands in for the examples of classes that came with a user's model."""
    given_shares: Tensor
    """[K]: how much of each class rests on that."""
    directions: Tensor
    """[K, D]: of the head's means."""

    @classmethod
    def of(cls, space: Space, prior: Prior, points: Tensor, labels: Tensor, given: PseudoExamples) -> "Scorer":
        head = given.head_with(prior, points, labels)
        columns = torch.searchsorted(head.class_ids, labels)
        return cls(space, head, points, columns, given, given.shares(head), functional.normalize(head.means))

    def score(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """[N, D] -> the score of each class [N, K], and of a new one [N]."""
        return self.score_points(self.space(embeddings))

    def score_points(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The same, for points that are in the space already."""
        if self.space.centre is None:
            known, new = self.head.log_joint(points)
            return known / points.shape[1], new / points.shape[1]
        to_means = points @ self.directions.T
        nearest, precedents = self._nearest_examples(points, to_means)
        known = torch.maximum(to_means, precedents - CLEARLY_BETTER) + nearest.square()
        return known * (known.abs() + ROOT_SOFTENING).rsqrt(), torch.zeros_like(points[:, 0])

    def _nearest_examples(self, points: Tensor, to_means: Tensor) -> tuple[Tensor, Tensor]:
        """For each class [N, K], the cosine to its nearest example and the mean cosine to its nearest few."""
        cosines = points @ self.points.T
        columns, none, found = self.columns.expand_as(cosines), torch.zeros_like(to_means), []
        for _ in range(PRECEDENTS):
            found.append(none.scatter_reduce(1, columns, cosines, "amax"))
            cosines = cosines.masked_fill(cosines >= found[-1].gather(1, columns), 0)
        # A given class's mean counts as one of its examples.
        return torch.maximum(found[0], to_means * (self.given_shares > 0)), torch.stack(found).mean(0)
