"""What the workers leave for later: a calibration while labels keep coming, and learners that are idle."""

from datetime import timedelta

import pytest

from owlstream.learner import due
from owlstream.learner.idle import Idle
from owlstream.store.sql import learners
from support.calls import ok
from support.pictures import shots


@pytest.fixture
def service(in_process):
    return in_process


def test_while_labels_keep_coming_a_calibration_waits_for_enough_of_them(service, learner, monkeypatch):
    def calibrates():
        with service.stores.sql.read() as session:
            return due.due(service.stores, session, learners.find(session, learner.name)).calibration_rested

    for kind in ("gear", "crate"):
        learner.teach(kind, shots(kind, 20))
    learner.settle()
    monkeypatch.setattr(due, "CALIBRATION_REST", timedelta(0))
    monkeypatch.setattr(due, "LONGEST_CALIBRATION_REST", timedelta(days=1))
    learner.teach("gear", shots("gear", 1, seed=1))
    monkeypatch.setattr(due, "LABELLING_PAUSE", timedelta(0))
    assert calibrates()
    monkeypatch.setattr(due, "LABELLING_PAUSE", timedelta(days=1))
    assert not calibrates()
    learner.teach("gear", shots("gear", 2, seed=2))
    assert calibrates()


def test_an_idle_learner_is_looked_at_again_as_soon_as_anyone_asks_for_work(service, learner, monkeypatch):
    def is_looked_at():
        with service.stores.sql.read() as session:
            return learner.name in {one.name for one, _ in idle.others_due(service.stores, session)}

    monkeypatch.setattr("owlstream.learner.idle.SECONDS", 3600)
    idle = Idle()
    learner.settle()
    assert is_looked_at() and not is_looked_at()
    for kind in ("gear", "crate"):
        learner.teach(kind, shots(kind, 2))
    assert is_looked_at() and is_looked_at()
    learner.settle()
    assert is_looked_at() and not is_looked_at()
    ok(learner.http.post("trainings"))
    assert is_looked_at()
