"""Short jobs that keep derived state current: calibration, eviction, the pool's judgements, and readiness."""

import time

from ..store.redis.frame_store import FrameStore, pool_and_quarantine
from ..store.sql import learners
from ..store.stores import Stores
from . import calibrating, readiness
from .due import due
from .input_size import fit_input_size
from .loading import Loaded, Loader
from .pool import current_features
from .prepare_version import TURN_SECONDS, take_turn
from .rejudging import rejudge
from .switching import filling_features

# Then a worker turns to other learners, and the next tick sends the rest.
EMBEDDED_A_TURN, EMBEDDED_AT_ONCE = 512, 64
JUDGING_SECONDS = 0.25


class Upkeep:
    """Keeps the last learner loaded, since the next job is usually for it too."""

    def __init__(self, stores: Stores, loader: Loader | None = None) -> None:
        self._stores = stores
        self._loader = loader or Loader(stores.sql)
        self._last: Loaded | None = None

    def run_until_idle(self, learner_name: str) -> Loaded:
        """For a program that has no workers. It starts no training."""
        while self.run_once(learner_name, waits_for_pause=False):
            pass
        return self._load(learner_name)

    def run_once(self, learner_name: str, waits_for_pause: bool = True) -> bool:
        """A bounded part of what is due. False if nothing was."""
        stores = self._stores
        with stores.sql.read() as session:
            work = due(stores, session, learners.find(session, learner_name), waits_for_pause)
        if not work.upkeep:
            return False
        loaded = self._load(learner_name)
        if work.preparation_needs_worker:  # first, so that a calibration which fails cannot hold up a rollback
            take_turn(stores, self._loader, loaded)
            loaded = self._load(learner_name)
        calibrates = work.calibration_rested
        if calibrates and loaded.lacks_details and not _add_details(stores, loaded):
            return True
        if calibrates:
            fit_input_size(stores, loaded)  # first, so that the learner is never idle in between
            calibrating.recalibrate(stores, loaded)
            loaded = self._load(learner_name)
        FrameStore(stores, loaded.learner, "audits").trim()
        for store in pool_and_quarantine(stores, loaded.learner):
            store.trim()
            outdated = store.outdated(EMBEDDED_A_TURN)
            for start in range(0, len(outdated), EMBEDDED_AT_ONCE):
                current_features(store, loaded, outdated[start : start + EMBEDDED_AT_ONCE], EMBEDDED_AT_ONCE)
            if calibrates or work.judging_rested:
                rejudge(store, loaded, JUDGING_SECONDS)
        if calibrates or work.readiness:
            readiness.update(stores, loaded)
        return True

    def _load(self, name: str) -> Loaded:
        self._last = self._loader.load(name, self._last)
        return self._last


def _add_details(stores: Stores, loaded: Loaded) -> bool:
    """Embeds examples from 0.1.0 again, for one turn. True once all have details."""
    ends = time.monotonic() + TURN_SECONDS
    return all(
        done == 1 or time.monotonic() < ends for done in filling_features(stores, loaded.learner.id, loaded.version)
    )
