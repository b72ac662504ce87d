"""Real PostgreSQL and Redis servers, each private to this test run."""

import os
from contextlib import contextmanager

import pytest

from owlstream.bench import servers
from owlstream.bench.served import Served
from owlstream.bench.served import alive as alive
from owlstream.cli.embedded_redis import find_server

# The one backbone that CI can count on, at a size that keeps the tests quick.
SMALL = {"backbone": "resnet18.a1_in1k", "input_size": 64}


def missing(program):
    if os.environ.get("CI"):
        pytest.fail(f"{program} is not installed, and CI may skip nothing")
    pytest.skip(f"{program} is not installed")


class RedisServer(servers.RedisServer):
    def __init__(self, folder):
        super().__init__(find_server(), folder)


class Postgres(servers.Postgres):
    def __init__(self):
        super().__init__(servers.postgres_programs() or missing("PostgreSQL"))


@contextmanager
def running_worker(served):
    """A separate `owlstream worker` on the same stores as an `owlstream api`."""
    worker = Served(served.log.parent, ("worker",), **served.settings)
    worker.launch()
    try:
        yield worker
    finally:
        worker.kill()
