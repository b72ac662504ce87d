"""Finds a frame's nearest examples among very many, by reading one bit for each of their dimensions.

The share of signs in which two centred, whitened points differ is their angle over π, give or take a few degrees.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

SHORTLIST = 256


@dataclass(frozen=True)
class Sketch:
    words: NDArray[np.uint64]
    """[D / 64, N]."""

    @classmethod
    def of(cls, points: Tensor) -> "Sketch":
        """[N, D]."""
        signs = np.pad(points.numpy() > 0, ((0, 0), (0, -points.shape[1] % 64)))
        return cls(np.ascontiguousarray(np.packbits(signs, axis=1).view(np.uint64).T))

    def __add__(self, other: "Sketch") -> "Sketch":
        return Sketch(np.concatenate([self.words, other.words], axis=1))

    def shortlist(self, points: Tensor) -> Tensor:
        """[M, D] -> for each, the rows that may be nearest to it [M, SHORTLIST]."""
        lists = []
        for words in Sketch.of(points).words.T:
            differing = np.bitwise_count(self.words ^ words[:, None]).sum(0, dtype=np.uint16)
            lists.append(differing.argpartition(SHORTLIST)[:SHORTLIST])
        return torch.from_numpy(np.stack(lists))
