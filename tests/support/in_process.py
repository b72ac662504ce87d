"""The whole service inside the test's own process, on a real Redis and SQLite.

The API listens on one thread, and another passes events on. Upkeep and trainings start only while a test waits for
them, so what a test sees does not depend on how busy the machine is.
"""

import secrets
import subprocess
import threading
import time
from contextlib import ExitStack, nullcontext, suppress
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from redis import RedisError

from owlstream.bench.served import free_port, isolated_environment, wait_for
from owlstream.cli.database import prepare_database
from owlstream.client import Client
from owlstream.contract.errors import Unavailable
from owlstream.contract.learners import DEFAULT_LEARNER, NewLearner
from owlstream.contract.tasks import UPKEEP_TASK
from owlstream.contract.values import now
from owlstream.learner import due
from owlstream.learner.events import publish_due
from owlstream.learner.idle import Idle
from owlstream.learner.switching import create_learner
from owlstream.service.server import api_server
from owlstream.store.settings import Settings
from owlstream.store.stores import Stores
from owlstream.workers import heartbeat, training
from owlstream.workers.schedule import tick
from owlstream.workers.upkeep import keep_up

from .servers import RedisServer
from .tiny import tiny_backbone

# The workers let labels pause before they act. A test that waits has stopped labelling.
NO_PAUSES = dict.fromkeys(("CALIBRATION_REST", "JUDGING_REST", "QUIET"), timedelta(0))


def _started(work, *arguments):
    (thread := threading.Thread(target=work, args=arguments, daemon=True)).start()
    return thread


class InProcess:
    """Has the `url`, `port`, `key`, `settings` and `client` of a `Served`."""

    def __init__(self, folder, **settings):
        self.folder, self.key, self.port, self.redis = folder, secrets.token_urlsafe(), free_port(), RedisServer(folder)
        self.url, self._trainer = f"http://127.0.0.1:{self.port}", None
        self.settings = {
            "data_dir": folder / "data",
            "database_url": None,
            "redis_url": self.redis.url,
            "admin_key": self.key,
            "host": "127.0.0.1",
            "port": self.port,
            "backbone": tiny_backbone(folder / "backbone"),
        } | settings

    def __enter__(self):
        with ExitStack() as running:
            running.enter_context(self.redis)
            with patch.dict("os.environ", isolated_environment({}), clear=True):
                settings = Settings(**self.settings)
            prepare_database(settings)
            self.stores = Stores.open(settings)
            running.callback(self.stores.sql.engine.dispose)
            create_learner(self.stores, NewLearner(name=DEFAULT_LEARNER))

            server = api_server(self.stores)
            api, relay = _started(server.run), _started(self._relay_events, server)
            running.callback(api.join)
            running.callback(relay.join)
            running.callback(setattr, server, "should_exit", True)
            wait_for(lambda: server.started or not api.is_alive(), "the API to start")
            assert server.started
            self._running = running.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def client(self, learner=DEFAULT_LEARNER):
        return Client(self.url, self.key, learner)

    def work(self):
        """One tick of the workers. Upkeep is done on return, and a training goes on in the background."""
        with patch.multiple(due, **NO_PAUSES):
            tick(self.stores, self._run_task, may_train=True, idle=Idle())

    def _relay_events(self, server):
        started = now()
        while not server.should_exit:
            with suppress(RedisError, Unavailable):
                publish_due(self.stores, started)
            time.sleep(0.1)

    def _run_task(self, task, _queue, learner):
        if task == UPKEEP_TASK:
            keep_up(self.stores, learner)
        elif not (self._trainer and self._trainer.is_alive()):
            self._trainer = _started(self._train, learner)

    def _train(self, learner_id):
        """Only a main thread can handle signals, and the heartbeat's process finds the database by its variables."""
        popen = partial(subprocess.Popen, env=isolated_environment(self.settings))
        with (
            patch.object(training, "stoppable", nullcontext),
            patch.object(heartbeat, "subprocess", SimpleNamespace(Popen=popen, PIPE=subprocess.PIPE)),
        ):
            training.run_next_training(self.stores, learner_id)
