"""Starts Redis, the API and the workers on one machine."""

import fcntl
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import httpx
from redis import RedisError

from ...contract.errors import Conflict, InvalidInput, Unavailable
from ...store.redis.connection import connect_redis, refuse_old_redis
from ...store.settings import PREFIX, Settings
from .. import discovery
from ..data_folder import LOCK, make_private, refuse_leftover_database
from ..database import prepare_database
from ..terminal import say
from . import embedded_redis
from .machine import fitting_api_processes
from .processes import GRACE, OWLSTREAM, Supervisor

LOCK_TIMEOUT = 5


@dataclass(frozen=True)
class RunningService:
    url: str
    admin_key: str


def start_service(supervisor: Supervisor, settings: Settings) -> RunningService:
    """Returns once it can judge frames."""
    os.umask(0o077)
    apis = settings.api_processes or fitting_api_processes()
    settings = settings.model_copy(update={"data_dir": settings.data_dir.resolve(), "api_processes": apis})
    supervisor.locks.append(supervisor.cleanup.enter_context(_locked(settings.data_dir)).fileno())
    refuse_leftover_database(settings)
    _check_port(settings)
    service = RunningService(discovery.url_of(settings), prepare_database(settings, remember_key=True) or "")
    for name in ("data_dir", "host", "port", "api_processes"):
        supervisor.environment[f"{PREFIX}{name}".upper()] = str(getattr(settings, name))
    redis_url = settings.redis_url or _start_redis(supervisor, settings)
    supervisor.environment[f"{PREFIX}REDIS_URL"] = redis_url
    refuse_old_redis(settings.model_copy(update={"redis_url": redis_url}))
    supervisor.start("API", [*OWLSTREAM, "api"], GRACE)
    supervisor.start_workers()
    with httpx.Client(trust_env=False) as http:  # one for all tries, since each new one loads every certificate
        _wait_until(lambda: http.get(f"{service.url}/health/ready").is_success, supervisor)
    for _ in range(apis - 1):  # only now, or each would load the backbone for a new learner
        supervisor.start("API", [*OWLSTREAM, "api"], GRACE)
    supervisor.cleanup.enter_context(discovery.announced(settings))
    return service


def _start_redis(supervisor: Supervisor, settings: Settings) -> str:
    # A socket's path must be short, and a data folder's need not be.
    folder = supervisor.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="owlstream-", dir="/tmp"))
    path = Path(folder, "redis")
    url = f"unix://{path}"
    server = embedded_redis.find_server()
    say(f"Starting Redis from {server}.")
    supervisor.start("Redis server", embedded_redis.server_command(server, settings, path), GRACE)
    with connect_redis(url) as redis:
        _wait_until(redis.ping, supervisor, f" Its log is in {settings.data_dir / 'redis'}.")
    return url


@contextmanager
def _locked(folder: Path) -> Iterator[IO[str]]:
    try:
        make_private(folder)
        lock = (folder / LOCK).open("w")
    except OSError as error:
        raise InvalidInput(f"Cannot write to {folder} ({error.strerror}). Choose another with --data-dir.") from error
    with lock:
        deadline = time.monotonic() + LOCK_TIMEOUT
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise Conflict(
                        f"Another owlstream is serving {folder}. Stop it, or use another --data-dir."
                    ) from None
                time.sleep(0.1)
        yield lock


def _check_port(settings: Settings) -> None:
    """Otherwise whatever holds the port would answer the readiness probe in the API's place."""
    try:
        settings.listen().close()
    except OSError as error:
        raise Conflict(
            f"Cannot listen on {settings.host}:{settings.port} ({error}). Change --host or --port."
        ) from error


def _wait_until(is_ready: Callable[[], object], supervisor: Supervisor, advice: str = "") -> None:
    while True:
        if dead := supervisor.dead():
            raise Unavailable(f"The {dead[0].name} could not start.{advice}")
        with suppress(RedisError, httpx.TransportError):
            if is_ready():
                return
        time.sleep(0.1)
