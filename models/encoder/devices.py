"""Chooses between the GPU and the processor."""

import logging
import os
import re
from collections.abc import Sequence
from functools import cache

import torch

from .drivers import NVIDIA_DRIVER

logger = logging.getLogger(__name__)


@cache
def best_device() -> torch.device:
    if reason := why_the_gpu_is_unused():
        logger.warning("%s", reason)
    return torch.device("cuda" if torch.cuda.is_available() and not reason else "cpu")


@cache
def why_the_gpu_is_unused() -> str | None:
    """None if it is used, or if this process was given none."""
    if torch.cuda.is_available():  # even if this build has no code for the card
        if runs_on(built_for := torch.cuda.get_arch_list(), capability := torch.cuda.get_device_capability()):
            return None
        card = "sm_{}{}".format(*capability)
        return f"The GPU is {card}, and this PyTorch is built for {', '.join(built_for)}. Install one for that card."
    if not NVIDIA_DRIVER.exists() or "CUDA_VISIBLE_DEVICES" in os.environ:
        return None
    if torch.version.cuda is None:
        return "This PyTorch is built for the processor alone. Install its CUDA build to use the GPU."
    return f"The GPU cannot be opened. Check with nvidia-smi that its driver supports CUDA {torch.version.cuda}."


def runs_on(built_for: Sequence[str], capability: tuple[int, int]) -> bool:
    """Machine code (sm_86) runs on later cards of its own generation, and PTX (compute_86) on every later card.

    With the suffix `a`, either runs on that one card. AMD's names are different, and are taken on trust.
    """
    codes = [found for name in built_for if (found := re.fullmatch(r"(sm|compute)_(\d+)(\d)([a-z]?)", name))]
    for kind, major, minor, suffix in (code.groups() for code in codes):
        built = int(major), int(minor)
        in_reach = built[0] == capability[0] or (kind == "compute" and not suffix)
        if built == capability or (built < capability and in_reach and suffix != "a"):
            return True
    return not codes
