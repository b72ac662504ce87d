"""Keeps a training's lease alive, publishes its progress, and notices when it must stop."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..contract.errors import NotFound, Unavailable
from ..contract.trainings import STAGES
from ..models.train import Report
from ..store import trainings
from ..store.stores import Stores
from ..store.trainings import Claim, Superseded

BEAT_SECONDS = 1.0


@contextmanager
def heartbeat(stores: Stores, claim: Claim) -> Iterator[Report]:
    """Gives the callback for progress, which raises `Superseded` once the training is no longer this worker's."""
    lease, ended, lost = stores.settings.training_lease, threading.Event(), threading.Event()
    position = next(iter(STAGES)), 0.0

    def report(stage: str, done: float) -> None:
        nonlocal position
        if lost.is_set():
            raise Superseded
        position = stage, done

    def beat() -> None:
        try:
            while not ended.wait(min(BEAT_SECONDS, lease / 4)):
                with suppress(Unavailable), stores.sql.write() as session:
                    row = trainings.held(session, claim)
                    row.stage, row.progress = position[0], _overall(*position)
                    trainings.extend_lease(row, lease)
        except (Superseded, NotFound):
            lost.set()

    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield report
    finally:
        ended.set()
        thread.join()


def _overall(stage: str, done: float) -> float:
    earlier = list(STAGES.values())[: list(STAGES).index(stage)]
    return round(sum(earlier) + done * STAGES[stage], 3)
