"""PCOC's head on a set of examples, scoring in units that are alike across backbones."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from .pcoc import Head, Prior
from .space import Space
from .stand_ins import PseudoExamples

# One Gaussian cannot hold a class with several looks, and a correction moves its mean by only 1/n. So the default
# also credits a class for its nearest example: little at a distance, and decisively for the same picture.
PRECEDENT_WEIGHT, PRECEDENT_POWER = 0.6, 4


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

    @classmethod
    def of(cls, space: Space, prior: Prior, points: Tensor, labels: Tensor, given: PseudoExamples) -> "Scorer":
        head = given.head_with(prior, points, labels)
        return cls(space, head, points, torch.searchsorted(head.class_ids, labels), given)

    def score(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """[N, D] -> the log joint for each dimension: of each class [N, K], and of a new one [N]."""
        points = self.space(embeddings)
        known, new = (joint / points.shape[1] for joint in self.head.log_joint(points))
        if self.space.centre is None or not len(self.head.class_ids):
            return known, new
        nearest = torch.cat([self._nearest_of_each_class(part) for part in points.split(512)])
        return known + PRECEDENT_WEIGHT * nearest**PRECEDENT_POWER, new

    def _nearest_of_each_class(self, points: Tensor) -> Tensor:
        """Cosines [N, K], no lower than zero. A given class's mean counts as one of its examples."""
        cosines = torch.cat([points @ self.points.T, points @ functional.normalize(self.given.sums).T], dim=1)
        columns = torch.cat([self.columns, torch.searchsorted(self.head.class_ids, self.given.class_ids)])
        floor = points.new_zeros(len(points), len(self.head.class_ids))
        return floor.scatter_reduce_(1, columns.expand_as(cosines), cosines, "amax")
