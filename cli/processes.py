"""Child processes that cannot outlive this one, however it ends."""

import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

# Blocks until its input closes, which the kernel does even after `kill -9`, then kills its whole process group.
_GUARD = ["/bin/sh", "-c", "read _; kill -s KILL 0"]


class Child:
    """Runs in a process group of its own, so that Ctrl-C reaches only the supervisor, which stops parts in order."""

    def __init__(self, name: str, command: Sequence[str], environment: Mapping[str, str], folder_lock: IO[str]) -> None:
        self.name, self._command, self._environment, self._lock = name, command, environment, folder_lock
        self.start()

    def start(self) -> None:
        # The guard holds the folder's lock, so that a new `serve` waits until this group is gone.
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0, pass_fds=[self._lock.fileno()])
        self._process = subprocess.Popen(
            self._command, env=self._environment, stdin=subprocess.DEVNULL, process_group=self._guard.pid
        )
        self.started_at = time.monotonic()

    def exit_code(self) -> int | None:
        return self._process.poll()

    def stop(self, grace: float = 0) -> None:
        if grace:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
        self._guard.communicate()
        self._process.kill()  # in case the guard was killed first
        self._process.wait()
