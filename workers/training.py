"""The training task: what a worker adds to a training. It keeps the lease, yields to cameras, and stops on request."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..contract.errors import NotFound, Unavailable
from ..learner import training
from ..store.sql import trainings
from ..store.sql.leases import Superseded
from ..store.stores import Stores
from .heartbeat import heartbeat
from .priority import at_low_priority


class Stopped(BaseException):
    """The worker was asked to end."""


def run_next_training(stores: Stores, learner_id: str) -> None:
    with suppress(NotFound, Superseded, Unavailable, Stopped):  # the next tick sends whatever is left to do
        claim = training.claim_next(stores, learner_id)
        if claim is None:
            return
        with stoppable():
            try:
                with heartbeat(claim) as report:
                    training.run(stores, claim, report, at_low_priority)
            except Stopped:
                stores.sql.run_write(trainings.hand_back, claim)


@contextmanager
def stoppable() -> Iterator[None]:
    """SIGTERM raises `Stopped` in this thread, once. systemd sends a second, which must not spoil what follows."""

    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise Stopped

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
