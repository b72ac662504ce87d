"""Real PostgreSQL and Redis servers, each private to this test run."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest
from redis import RedisError

from owlstream.bench.served import Served, free_port, wait_for
from owlstream.cli.embedded_redis import find_server
from owlstream.store.stores import connect_redis

# The one backbone that CI can count on, at a size that keeps the tests quick.
SMALL = {"backbone": "resnet18.a1_in1k", "input_size": 64}


def missing(program):
    if os.environ.get("CI"):
        pytest.fail(f"{program} is not installed, and CI may skip nothing")
    pytest.skip(f"{program} is not installed")


class RedisServer:
    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self._port}/0"

    def __enter__(self):
        options = ["--bind", "127.0.0.1", "--port", str(self._port), "--dir", self._folder, "--save", ""]
        self.process = subprocess.Popen([find_server(), *options], stdout=subprocess.DEVNULL)
        wait_for(self._answers, "Redis")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        with suppress(RedisError), connect_redis(self.url) as redis:
            return redis.ping()


class Postgres:
    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = debian[-1] if debian else shutil.which("initdb") or missing("PostgreSQL")
        self._programs, self._port = Path(initdb).resolve().parent, free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    def __enter__(self):
        self._folder = tempfile.mkdtemp(prefix="owlstream-postgres-", dir="/tmp")
        if self._user:
            shutil.chown(self._folder, self._user)
        initdb = [self._programs / "initdb", "-D", self._folder, "-U", "owl", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run(initdb, user=self._user, cwd="/", check=True, capture_output=True)
        self._start()
        return self

    def __exit__(self, *_):
        self._stop()
        shutil.rmtree(self._folder)

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    @contextmanager
    def down(self):
        self._stop()
        try:
            yield
        finally:
            self._start()

    def _url(self, database):
        return f"postgresql://owl@127.0.0.1:{self._port}/{database}"

    def _start(self):
        command = [
            self._programs / "postgres",
            "-D",
            self._folder,
            "-h",
            "127.0.0.1",
            "-p",
            str(self._port),
            "-k",
            "",
            "-F",
        ]
        self._process = subprocess.Popen(command, user=self._user, cwd="/", stderr=subprocess.DEVNULL)
        wait_for(self._answers, "PostgreSQL")

    def _stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def _answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
            return True


@contextmanager
def running_worker(served):
    """A separate `owlstream worker` on the same stores as an `owlstream api`."""
    worker = Served(served.log.parent, ("worker",), **served.settings)
    worker.launch()
    try:
        yield worker
    finally:
        worker.kill()


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
