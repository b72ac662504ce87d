"""Whether the machine has a GPU's driver, told without the seconds and the memory that importing PyTorch takes."""

from pathlib import Path

NVIDIA_DRIVER = Path("/dev/nvidiactl")
_OTHER_DRIVERS = Path("/dev/kfd"), Path("/dev/dxg"), Path("/dev/nvmap")  # AMD's, WSL's and a Jetson's


def may_have_gpu() -> bool:
    return any(driver.exists() for driver in (NVIDIA_DRIVER, *_OTHER_DRIVERS))
