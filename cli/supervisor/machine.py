"""How many API processes suit this machine. Python's interpreter lock keeps one from using more than a few cores."""

import math
import os
import sys
from pathlib import Path

from ...models.encoder.drivers import may_have_gpu

CORES_EACH, BYTES_EACH, MOST = 4, 4 * 2**30, 8
CGROUP = Path("/sys/fs/cgroup")


def fitting_api_processes() -> int:
    """Only Linux shares a port among them. On a GPU, each would take memory that a training needs."""
    if sys.platform != "linux" or may_have_gpu():
        return 1
    return api_processes_for(len(os.sched_getaffinity(0)), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))


def api_processes_for(cores: float, memory: float, cgroup: Path = CGROUP) -> int:
    """A container may be given less than its machine has."""
    cores, memory = min(cores, _limit(cgroup / "cpu.max")), min(memory, _limit(cgroup / "memory.max"))
    return max(int(min(cores / CORES_EACH, memory / BYTES_EACH, MOST)), 1)


def _limit(file: Path) -> float:
    """The file holds `max` or an amount, and for a processor the period that it is for."""
    amount, *period = file.read_text().split() if file.exists() else ["max"]
    return math.inf if amount == "max" else int(amount) / math.prod(map(int, period))
