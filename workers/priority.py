"""Lets the cameras have the processor first."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import TypeVar

Result = TypeVar("Result")
NICENESS = 6
"""About a fifth of a core that a camera wants too. At idle priority, work on a busy machine never ends."""


def at_low_priority(work: Callable[[], Result]) -> Result:
    """`work` must not hold a lock for long, since others may be waiting for it.

    A priority belongs to a thread, is passed to those that it starts, and cannot be raised again.
    """
    thread = ThreadPoolExecutor(1, "low priority", _lower_priority)
    try:
        return thread.submit(copy_context().run, work).result()
    finally:
        thread.shutdown(wait=False)


def _lower_priority() -> None:
    if sys.platform == "linux":
        os.nice(NICENESS)
        with suppress(OSError):  # some sandboxes forbid it
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))  # when it wakes, it interrupts nobody
