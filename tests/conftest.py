import os

import pytest

from owlstream.bench.served import Served
from support.calls import Learner
from support.servers import SMALL, Postgres, RedisServer, running_worker

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # the tests share their cores with the services that they start


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def one_machine(tmp_path_factory):
    """`owlstream serve`: SQLite and its own Redis."""
    with Served(tmp_path_factory.mktemp("serve"), **SMALL) as served:
        yield served


@pytest.fixture(scope="session")
def many_machines(tmp_path_factory, postgres):
    """`owlstream api` and `owlstream worker`, on PostgreSQL and Redis."""
    folder = tmp_path_factory.mktemp("api")
    with (
        RedisServer(folder) as redis,
        Served(folder, ("api",), database_url=postgres.new_database(), redis_url=redis.url, **SMALL) as served,
        running_worker(served),
    ):
        yield served


@pytest.fixture(params=["one_machine", "many_machines"])
def service(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def new_learner(service):
    """Makes learners that do not train by themselves, and deletes them afterwards."""
    made = []

    def make(preset="default", **settings):
        made.append(Learner.create(service, preset, **settings))
        return made[-1]

    yield make
    for learner in made:
        learner.root.delete(learner.path)


@pytest.fixture
def learner(new_learner):
    return new_learner()
