"""The parts that run alone on many machines, and as children of `serve` on one."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from sqlalchemy.orm import Session

from ..contract.errors import Conflict, InvalidInput, NotFound, Unauthenticated
from ..contract.learners import DEFAULT_LEARNER, NewKey, NewLearner
from ..contract.tasks import TRAIN_QUEUE
from ..migrations.upgrade import upgrade
from ..store import keys, learners
from ..store.database import Database
from ..store.settings import Settings
from ..store.stores import Stores
from . import local
from .console import say

SHUTDOWN_SECONDS = 8
IDLE_TRAINER_KIB = 1536 * 1024


def prepare_database(settings: Settings, remember_key: bool = False) -> str | None:
    """Migrates, and makes sure of an admin key, and gives the one that it remembers. Safe to run twice at once."""
    sql = Database(settings.database)
    upgrade(sql)
    try:
        with sql.write() as session:
            keys.lock_admins(session)
            if settings.admin_key:
                keys.admit_admin(session, settings.admin_key.get_secret_value())
            if remember_key:
                return _remembered_key(session, local.key_file(settings))
            if not keys.has_admin(session):
                say(f"The first admin key, shown only this once: {keys.create(session, NewKey(role='admin')).key}")
        return None
    finally:
        sql.engine.dispose()


def _remembered_key(session: Session, file: Path) -> str:
    with suppress(Unauthenticated):
        keys.identify(session, keys.digest(secret := local.read_if_there(file) or ""))
        return secret
    secret = keys.create(session, NewKey(role="admin", name="this machine")).key
    file.write_text(secret)
    return secret


def run_api(settings: Settings) -> None:
    stores = Stores.open(settings)
    prepare_database(settings)

    import uvicorn

    from ..service.app import create_app
    from ..store.switching import create_learner

    try:
        with stores.sql.read() as session:
            learners.find(session, DEFAULT_LEARNER)
    except NotFound:
        say(f"Loading the backbone {settings.backbone}.")
        with suppress(Conflict):  # another replica was quicker
            create_learner(stores, NewLearner(name=DEFAULT_LEARNER))
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    uvicorn.run(
        create_app(stores),
        host=settings.host,
        port=settings.port,
        log_level="warning",
        timeout_keep_alive=75,  # longer than clients keep theirs, so that none sends into a closing connection
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )


def check_worker(settings: Settings, require_cuda: bool) -> None:
    Stores.open(settings)
    if require_cuda:
        import torch

        if not torch.cuda.is_available():
            raise InvalidInput("This worker needs CUDA and found none. Give it a GPU, or drop --require-cuda.")


def run_worker(queue: str) -> None:
    from ..workers.app import app

    options = [f"--queues={queue}", f"--hostname={queue}-{os.getpid()}@%h", "--concurrency=1", "--loglevel=WARNING"]
    if queue == TRAIN_QUEUE:  # a fresh child gives back the memory that a training took
        options.append(f"--max-memory-per-child={IDLE_TRAINER_KIB}")
    app.worker_main(["--quiet", "worker", *options, "--without-gossip", "--without-mingle", "--without-heartbeat"])
