"""Keeps a training's lease alive and publishes its progress, from a small process of its own.

A thread would share the interpreter's lock with the training, which gets almost no processor time while the API is
busy. It would then stall inside a transaction, and every label would wait for it.
"""

import json
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple

from ..contract.errors import NotFound, Unavailable
from ..contract.trainings import STAGES
from ..store import trainings
from ..store.database import Database
from ..store.settings import Settings
from ..store.trainings import Claim, Superseded

BEAT_SECONDS = 1.0
START_SECONDS = 120
"""The least that a first lease lasts, since the process must start before it can renew, however busy the machine."""


@contextmanager
def heartbeat(claim: Claim) -> Iterator[Callable[[str, float], None]]:
    """Gives the callback for progress, which raises `Superseded` once the training is no longer this worker's."""
    command = [sys.executable, "-P", "-m", __name__, json.dumps(astuple(claim))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as process:

        def report(stage: str, done: float) -> None:
            assert process.stdin
            try:
                process.stdin.write(f"{stage} {done}\n".encode())
            except (BrokenPipeError, ValueError):
                raise Superseded from None

        try:
            yield report
        finally:
            process.kill()


def _beat(settings: Settings, claim: Claim) -> None:
    sql, lease = Database(settings.database), settings.training_lease
    position, news, worker_died = (next(iter(STAGES)), 0.0), threading.Event(), threading.Event()

    def listen() -> None:
        nonlocal position
        for stage, done in map(str.split, reports):
            before, position = position[0], (stage, float(done))
            if stage != before:
                news.set()
        worker_died.set()
        news.set()

    reports = open(sys.stdin.fileno())  # noqa: SIM115, PTH123 (Python aborts at exit if a thread is reading sys.stdin)
    threading.Thread(target=listen, daemon=True).start()
    with suppress(Superseded, NotFound):
        while True:
            news.clear()
            last = worker_died.is_set()
            with suppress(Unavailable), sql.write() as session:
                row = trainings.held(session, claim)
                row.stage, row.progress = position[0], _overall(*position)
                trainings.extend_lease(row, 0 if last else lease)
            if last:
                return
            news.wait(min(BEAT_SECONDS, lease / 4))


def _overall(stage: str, done: float) -> float:
    earlier = list(STAGES.values())[: list(STAGES).index(stage)]
    return round(sum(earlier) + done * STAGES[stage], 3)


if __name__ == "__main__":
    Settings().start_logging()
    _beat(Settings(), Claim(*json.loads(sys.argv[1])))
