"""Out of memory means a smaller batch, not a failed learner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch

Result = TypeVar("Result")


@dataclass
class Portions:
    size: int
    """How many frames go through the network at once."""

    def fitted(self, attempt: Callable[[int], Result]) -> Result:
        """Calls `attempt` with the size, which is halved for good whenever the GPU runs out of memory."""
        while True:
            try:
                return attempt(self.size)
            except torch.OutOfMemoryError:
                if self.size == 1:
                    raise
                self.size //= 2
