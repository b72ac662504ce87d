"""Runs Redis, the API and the workers on one machine, and restarts any that dies."""

import fcntl
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import httpx
from redis import RedisError

from ..contract.errors import Conflict, InvalidInput, Unavailable
from ..contract.tasks import TRAIN_QUEUE, UPKEEP_QUEUE
from ..store.settings import PREFIX, Settings
from ..store.stores import connect_redis, redis_url
from . import embedded_redis, local
from .console import say
from .parts import prepare_database
from .processes import Child

OWLSTREAM = [sys.executable, "-P", "-m", "owlstream.cli.main"]
LOCK_PATIENCE = 5
RESTART_PAUSE = 2
GRACE = 10


@dataclass
class Running:
    url: str
    admin_key: str
    children: list[Child] = field(default_factory=list)

    def restart_the_dead(self) -> None:
        for child in self.children:
            if (code := child.exit_code()) is not None and time.monotonic() - child.started_at > RESTART_PAUSE:
                say(f"The {child.name} ended with code {code}. Starting it again.")
                child.stop()
                child.start()

    def supervise(self) -> None:
        while True:
            self.restart_the_dead()
            time.sleep(0.25)


@contextmanager
def running(settings: Settings) -> Iterator[Running]:
    """Gives the service once it can judge frames. Ctrl-C, SIGTERM and SIGHUP all end the block quietly."""
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    os.umask(0o077)
    settings = settings.model_copy(update={"data_dir": settings.data_dir.resolve()})
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        lock = stack.enter_context(_locked(settings.data_dir))
        _check_port(settings)
        service = Running(local.url_of(settings), prepare_database(settings, remember_key=True) or "")
        environment = os.environ | {
            f"{PREFIX}{name}".upper(): str(getattr(settings, name)) for name in ("data_dir", "host", "port")
        }

        def start(name: str, command: list[str], grace: float) -> None:
            service.children.append(child := Child(name, command, environment, lock))
            stack.callback(child.stop, grace)

        if settings.redis_url is None:
            # A socket's path must be short, and a data folder's need not be.
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="owlstream-", dir="/tmp"))) / "redis"
            settings.redis_url = environment[f"{PREFIX}REDIS_URL"] = f"unix://{path}"
            say(f"Starting Redis from {(server := embedded_redis.find_server())}.")
            start("Redis server", embedded_redis.server_command(server, settings, path), GRACE)
            with connect_redis(settings.redis_url) as redis:
                _wait_until(redis.ping, service, f" Its log is in {settings.data_dir / 'redis'}.")
        redis_url(settings)
        start("API", [*OWLSTREAM, "api"], GRACE)
        for queue in (UPKEEP_QUEUE, TRAIN_QUEUE):
            # Their work is in SQL, and is taken up again after a restart.
            start(f"{queue} worker", [*OWLSTREAM, "worker", "--queue", queue], 0)
        _wait_until(lambda: httpx.get(f"{service.url}/health/ready", trust_env=False).is_success, service)
        local.remember_url(settings)
        yield service


@contextmanager
def _locked(folder: Path) -> Iterator[IO[str]]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "serve.lock").open("w")
    except OSError as error:
        raise InvalidInput(f"Cannot write to {folder} ({error.strerror}). Choose another with --data-dir.") from error
    with lock:
        deadline = time.monotonic() + LOCK_PATIENCE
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
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        raise Conflict(
            f"Cannot listen on {settings.host}:{settings.port} ({error}). Change --host or --port."
        ) from error


def _wait_until(is_ready: Callable[[], object], service: Running, advice: str = "") -> None:
    while True:
        if dead := next((child for child in service.children if child.exit_code() is not None), None):
            raise Unavailable(f"The {dead.name} could not start.{advice}")
        with suppress(RedisError, httpx.TransportError):
            if is_ready():
                return
        time.sleep(0.1)
