"""The upkeep task."""

import time
from contextlib import suppress
from functools import cache, partial

from redis import RedisError
from sqlalchemy.exc import NoResultFound

from ..contract.errors import NotFound, Unavailable
from ..learner.upkeep import Upkeep
from ..store.stores import Stores
from .priority import at_low_priority

REST_AFTER_FAILURE = 30

_upkeep = cache(Upkeep)
_resting_until: dict[str, float] = {}


def keep_up(stores: Stores, learner_name: str) -> None:
    """A job that fails is still due, and would take the worker from the other learners twice a second."""
    if time.monotonic() < _resting_until.get(learner_name, 0):
        return
    try:
        # The tick reports an outage. A learner that is deleted meanwhile takes its rows with it.
        with suppress(NotFound, NoResultFound, Unavailable, RedisError):
            at_low_priority(partial(_upkeep(stores).run_once, learner_name))
    except Exception:
        _resting_until[learner_name] = time.monotonic() + REST_AFTER_FAILURE
        raise
