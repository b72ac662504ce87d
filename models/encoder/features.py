"""What one encoder pass tells about each frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

GATE_LAYERS = 8
_STATISTICS = GATE_LAYERS + 2
_LARGEST_HALF = torch.finfo(torch.float16).max


class Layout(NamedTuple):
    """How many numbers an encoder gives for the embedding, and for each group of details."""

    dimensions: int
    details: tuple[int, ...] = ()

    @property
    def stored(self) -> np.dtype:
        """A row's bytes. Those that 0.1.0 stored end before `details`, whose last number is `filled`."""
        first = [("embedding", "<f4", (self.dimensions,)), ("statistics", "<f4", (_STATISTICS,))]
        return np.dtype([*first, ("details", "<f2", (sum(self.details) + 1,))])

    def embedding_in(self, row: bytes) -> Tensor:
        """[D], without converting the rest."""
        return torch.from_numpy(np.frombuffer(row, "<f4", self.dimensions).astype(np.float32))


@dataclass(frozen=True)
class Features:
    """One row for each frame: the embedding, the details, `filled` and `statistics`.

    z is a batch-norm layer's input, standardised by its running statistics.
    """

    rows: Tensor
    details: tuple[int, ...] = ()
    """The width of each group of details, which details.py describes."""
    patches: Tensor | None = None
    """[N, rows, columns, C], only if they were asked for as the pictures were measured."""

    @classmethod
    def of(cls, embedding: Tensor, log_variances: Tensor | None = None, *powers: Tensor) -> "Features":
        """With no details. `powers` are the input's and the output's, if they were read."""
        unread = torch.full((embedding.shape[0], GATE_LAYERS), torch.nan)
        return cls.measured((), embedding, unread if log_variances is None else log_variances, unread[:, :1], *powers)

    @classmethod
    def measured(
        cls, widths: tuple[int, ...], embedding: Tensor, log_variances: Tensor, details: Tensor, *powers: Tensor
    ) -> "Features":
        """From what `Measuring` gives. Details are rounded as when stored, so a stored frame is judged alike."""
        read = torch.stack(powers, dim=1) if powers else torch.full_like(log_variances[:, :2], torch.nan)
        rounded = details.float().clamp(-_LARGEST_HALF, _LARGEST_HALF).half().float()
        return cls(torch.cat([embedding.float(), rounded, log_variances, read], dim=1).cpu(), widths)

    @classmethod
    def none(cls, layout: Layout) -> "Features":
        return cls.from_bytes([], layout)

    @classmethod
    def join(cls, parts: Sequence["Features"]) -> "Features":
        grids = [part.patches for part in parts if part.patches is not None]
        return cls(torch.cat([part.rows for part in parts]), parts[0].details, torch.cat(grids) if grids else None)

    @classmethod
    def from_bytes(cls, rows: Sequence[bytes], layout: Layout) -> "Features":
        """What a row lacks is NaN, which is what bytes of 0xff read as."""
        stored, end = layout.stored, layout.dimensions + sum(layout.details) + 1
        fields = np.frombuffer(bytearray().join(row.ljust(stored.itemsize, b"\xff") for row in rows), stored)
        values = np.empty((len(rows), end + _STATISTICS), np.float32)
        values[:, : layout.dimensions], values[:, end:] = fields["embedding"], fields["statistics"]
        # PyTorch converts halves many times faster than NumPy.
        torch.from_numpy(values)[:, layout.dimensions : end] = torch.from_numpy(fields["details"])
        return cls(torch.from_numpy(values), layout.details)

    def to_bytes(self) -> list[bytes]:
        layout = self.layout
        fields = np.empty(len(self), layout.stored)
        fields["embedding"], fields["statistics"] = self.embedding.numpy(), self.statistics.numpy()
        fields["details"] = self.rows[:, layout.dimensions : -_STATISTICS].half().numpy()
        return [row.tobytes() for row in fields]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Tensor | slice | list[int]) -> "Features":
        return Features(self.rows[chosen], self.details, None if self.patches is None else self.patches[chosen])

    @property
    def layout(self) -> Layout:
        return Layout(self.rows.shape[1] - sum(self.details) - 1 - _STATISTICS, self.details)

    @property
    def embedding(self) -> Tensor:
        """[N, D]."""
        return self.rows[:, : self.layout.dimensions]

    @property
    def with_details(self) -> Tensor:
        """[N, D + all widths]: the embedding, then each group of details."""
        return self.rows[:, : -1 - _STATISTICS]

    @property
    def filled(self) -> Tensor:
        """[N]: the share of the picture's height that a decoder seems to have filled in. NaN if details are missing."""
        return self.rows[:, -1 - _STATISTICS]

    @property
    def statistics(self) -> Tensor:
        """[N, 10]: all that follows."""
        return self.rows[:, -_STATISTICS:]

    @property
    def log_variances(self) -> Tensor:
        """[N, 8]: ln of z's variance across the picture, for each of the first layers."""
        return self.rows[:, -_STATISTICS:-2]

    @property
    def input_power(self) -> Tensor:
        """[N]: the mean of z² over every element of every layer, BOWLL's η0/d. NaN unless all layers were read."""
        return self.rows[:, -2]

    @property
    def output_power(self) -> Tensor:
        """[N]: the mean square of the layers' outputs, BOWLL's σ². NaN unless all layers were read."""
        return self.rows[:, -1]
