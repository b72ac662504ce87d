"""What people have said about frames: the examples, and the frames answered `junk` or `ignore`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from .features import Features

JUNK, IGNORED = -1, -2


@dataclass(frozen=True)
class Answers:
    """Every tensor is [N]. Rows are in order of id, so that equal answers give equal sums to the last bit."""

    ids: Tensor
    labels: Tensor
    """A class id, JUNK or IGNORED."""
    features: Features
    groups: Tensor
    """Near-duplicates share a number, and with it a side of every split."""
    held_out: Tensor
    added: Tensor
    """The label revision at which each was first answered."""

    @classmethod
    def of(cls, features: Features, rows: Sequence[tuple[int, int, int, bool, int]]) -> "Answers":
        """rows: (id, label, group, held out, added)."""
        ids, labels, groups, held_out, added = torch.tensor(rows, dtype=torch.long).reshape(-1, 5).T.contiguous()
        return cls(ids, labels, features, groups, held_out.bool(), added)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, chosen: Tensor) -> "Answers":
        return Answers(
            self.ids[chosen],
            self.labels[chosen],
            self.features[chosen],
            self.groups[chosen],
            self.held_out[chosen],
            self.added[chosen],
        )

    def __add__(self, other: "Answers") -> "Answers":
        both = Answers(
            torch.cat([self.ids, other.ids]),
            torch.cat([self.labels, other.labels]),
            Features.join([self.features, other.features]),
            torch.cat([self.groups, other.groups]),
            torch.cat([self.held_out, other.held_out]),
            torch.cat([self.added, other.added]),
        )
        return both[both.ids.argsort()]

    def without(self, ids: Sequence[int]) -> "Answers":
        return self[~torch.isin(self.ids, torch.tensor(ids, dtype=torch.long))]

    def seen_through(self, features: Features) -> "Answers":
        """The same answers under another model version."""
        return replace(self, features=features)

    @cached_property
    def examples(self) -> "Answers":
        is_example = self.labels >= 0
        return self if is_example.all() else self[is_example]

    @cached_property
    def junk(self) -> "Answers":
        return self[self.labels == JUNK]

    @cached_property
    def directions(self) -> Tensor:
        """[N, D]: the embeddings at unit length."""
        return functional.normalize(self.features.embedding)
