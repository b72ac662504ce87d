"""Training batches from stored pictures."""

import math
import random
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ..contract.values import Box
from ..media.decode import decode_stored

SMALLEST_CROP = 0.12

Batch = tuple[Tensor, Tensor]
"""uint8 images [B, 3, S, S] and their class ids [B]."""


def augmented_batches(images: Sequence[bytes], labels: Tensor, size: int, batch_size: int) -> Iterator[Batch]:
    """Endless shuffled passes, with random crops, flips and brightness. Pictures stay compressed until used."""
    for rows in endless_rows(len(images), batch_size):
        yield augmented_views(images, size, rows), labels[rows]


def augmented_views(images: Sequence[bytes], size: int, rows: Tensor) -> Tensor:
    """rows [B] -> uint8 [B, 3, size, size]."""
    views = [decode_stored(images[row]).pixels(size, _random_region()) for row in rows.tolist()]
    pixels = torch.from_numpy(np.stack([view[:, ::-1] if random.random() < 0.5 else view for view in views]))
    gains = torch.empty(len(rows), 1, 1, 1).uniform_(0.75, 1.2)
    return (pixels.permute(0, 3, 1, 2) * gains).clamp_(max=255).byte()


def endless_rows(count: int, batch_size: int) -> Iterator[Tensor]:
    """Full batches of rows, taken from one shuffled pass after another."""
    waiting, batch_size = torch.empty(0, dtype=torch.long), min(batch_size, count)
    while True:
        if len(waiting) < batch_size:
            waiting = torch.cat([waiting, torch.randperm(count)])
        yield waiting[:batch_size]
        waiting = waiting[batch_size:]


def _random_region() -> Box:
    area, aspect = random.uniform(SMALLEST_CROP, 1), math.exp(random.uniform(-0.25, 0.25))
    width, height = min(math.sqrt(area * aspect), 1), min(math.sqrt(area / aspect), 1)
    left, top = random.uniform(0, 1 - width), random.uniform(0, 1 - height)
    return Box(left, top, min(left + width, 1), min(top + height, 1))
