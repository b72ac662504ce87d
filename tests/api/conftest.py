import pytest

from owlstream.learner.loading import Loaded


@pytest.fixture
def measured(in_process, monkeypatch):
    """The posted pictures that have gone through the network since it was last cleared."""
    seen, measure = [], Loaded.measure
    monkeypatch.setattr(Loaded, "measure", lambda loaded, pictures: seen.extend(pictures) or measure(loaded, pictures))
    return seen
