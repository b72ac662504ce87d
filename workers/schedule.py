"""The tick that every worker runs: it sends whatever the stores show is due, and is safe to run twice at once."""

import itertools
import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from redis import RedisError

from ..contract.errors import OwlstreamError, Unavailable
from ..contract.overview import Process
from ..contract.tasks import TRAIN_QUEUE, TRAIN_TASK, UPKEEP_QUEUE, UPKEEP_TASK
from ..contract.values import now
from ..learner import state_history
from ..learner.due import queue_automatic_training
from ..learner.events import publish_due
from ..learner.idle import Idle
from ..learner.sweeping import sweep
from ..store.redis import presence
from ..store.sql import learners
from ..store.stores import Stores

logger = logging.getLogger(__name__)
TICK_SECONDS = 0.5
TICKS_A_SWEEP = 120
# After an outage, a living worker's heartbeat gets this long to renew a lease that ran out meanwhile.
GRACE_AFTER_OUTAGE = 5

Send = Callable[[str, str, str], object]
"""Takes the task's name, its queue and its one argument."""


def start_ticking(stores: Stores, send: Send) -> None:
    threading.Thread(target=_tick_for_ever, args=(stores, send), name="tick", daemon=True).start()


def start_announcing(stores: Stores, queues: Sequence[str], device: str) -> None:
    """From a pool's child, under its parent's name, which the child that replaces it has too."""
    name = presence.process_name(os.getppid())

    def announce_for_ever() -> None:
        while True:
            with suppress(RedisError):
                for queue in queues:
                    presence.announce(stores, Process(name=name, role=queue, device=device, seen_at=now()))
            time.sleep(presence.BEAT_SECONDS)

    threading.Thread(target=announce_for_ever, name="presence", daemon=True).start()


def tick(stores: Stores, send: Send, may_train: bool, idle: Idle) -> None:
    # Sending only to an empty queue keeps both bounded while no worker takes from them.
    room = {queue: not stores.redis.llen(queue) for queue in (TRAIN_QUEUE, UPKEEP_QUEUE)}
    with stores.sql.read() as session:
        found = idle.others_due(stores, session)
    for learner, work in found:
        if work.new_training and work.labelling_paused:
            queue_automatic_training(stores, learner.id)
        if work.training_needs_worker and room[TRAIN_QUEUE] and may_train:
            send(TRAIN_TASK, TRAIN_QUEUE, learner.id)
        if work.upkeep and room[UPKEEP_QUEUE]:
            send(UPKEEP_TASK, UPKEEP_QUEUE, learner.name)


def _tick_for_ever(stores: Stores, send: Send) -> None:
    last_failure, watching_since, grace_ends, idle = None, now(), 0.0, Idle()
    for count in itertools.count():
        try:
            tick(stores, send, time.monotonic() > grace_ends, idle)
            publish_due(stores, watching_since)
            if count % TICKS_A_SWEEP == 0:
                sweep(stores)
                for learner in stores.sql.run_read(learners.every):
                    state_history.keep_up(stores, learner.id, watching_since)
            last_failure = None
        except Exception as error:  # whatever it was, the next tick must come
            if type(error) is not last_failure:
                logger.warning(
                    "Scheduling is paused: %s", error, exc_info=not isinstance(error, OwlstreamError | RedisError)
                )
            last_failure, watching_since = type(error), now()
            if isinstance(error, Unavailable | RedisError):
                grace_ends = time.monotonic() + GRACE_AFTER_OUTAGE
        time.sleep(TICK_SECONDS)
