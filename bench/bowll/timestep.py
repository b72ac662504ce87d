"""What a method is given at a timestep, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..runs import Report
from .learner import Learner


@dataclass(frozen=True)
class Timestep:
    stream: Tensor
    """Rows [N] in the order of arrival."""
    memory: Tensor
    """Rows [≤ buffer size] kept from earlier timesteps: all that is left of them."""
    arrived_before: int
    report: Report


@dataclass(frozen=True)
class Outcome:
    memory: Tensor
    admitted: Tensor
    """The rows of the stream that were labelled."""


Method = Callable[[Learner, Timestep], Outcome]


def random_rows(rows: Tensor, count: int) -> Tensor:
    """[N] -> [≤ count], without replacement."""
    return rows[torch.randperm(len(rows))[:count]]
