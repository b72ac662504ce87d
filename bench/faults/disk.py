"""A small disk of the run's own, which can be filled without harm to the machine."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SIZE = "1500m"


class Disk:
    """A tmpfs. Where the user may not mount one, it is a plain folder and `can_fill` is false."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="owlstream-faults-", dir="/tmp"))
        mount = ["mount", "-t", "tmpfs", "-o", f"size={SIZE}", "owlstream-faults", str(self.path)]
        self.can_fill = subprocess.run(mount, capture_output=True).returncode == 0
        self.path.chmod(0o711)  # PostgreSQL may run as another user

    @contextmanager
    def full(self) -> Iterator[None]:
        assert self.path.is_mount()
        with tempfile.TemporaryFile(dir=self.path, buffering=0) as filler:
            with suppress(OSError):
                os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(self.path).free - 2**24)
            filler.seek(0, os.SEEK_END)
            with suppress(OSError):
                while filler.write(bytes(2**16)):
                    pass
            yield

    def remove(self) -> None:
        if self.can_fill:
            subprocess.run(["umount", "--lazy", self.path], check=True)
        shutil.rmtree(self.path)
