"""Prometheus metrics. What this process served is counted here; the rest is read from the stores at each scrape."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from redis import RedisError

from ..contract.errors import Unavailable
from ..contract.frames import Judged
from ..store.shelf import SHELVES, both_shelves
from ..store.stores import Stores
from ..store.tallies import Tally, tallies

LATENCY_BUCKETS = (0.005, 0.01, 0.02, 0.035, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15)


class Metrics:
    def __init__(self, stores: Stores) -> None:
        self._stores, self._registry = stores, CollectorRegistry()
        self._frames = Counter("owlstream_frames", "Frames answered.", ["learner", "verdict"], registry=self._registry)
        self._latency = Histogram(
            "owlstream_frame_request_seconds",
            "Time from the end of a request's body to its verdicts.",
            ["learner"],
            buckets=LATENCY_BUCKETS,
            registry=self._registry,
        )

    def count(self, learner: str, judged: Judged, seconds: float) -> None:
        self._latency.labels(learner).observe(seconds)
        for frame in judged.frames:
            self._frames.labels(learner, frame.verdict).inc()

    def scrape(self, only_learner: str | None) -> bytes:
        families = [*self._registry.collect(), *_from_stores(self._stores)]
        for family in families:
            family.samples = [
                sample
                for sample in family.samples
                if not sample.name.endswith("_created")
                and only_learner in (None, sample.labels.get("learner", only_learner))
            ]
        return generate_latest(_Collected(families))


@dataclass(frozen=True)
class _Collected:
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def _from_stores(stores: Stores) -> Iterator[Metric]:
    up = GaugeMetricFamily("owlstream_store_up", "1 if the store answered this scrape.", labels=["store"])
    sizes = {name: _gauge(f"{name}_size", f"Frames in the {name}.") for name in SHELVES}
    counted: list[Tally] | None = None
    with suppress(Unavailable), stores.sql.read() as session:
        counted = tallies(session)
    up.add_metric(["sql"], counted is not None)
    try:
        stores.redis.ping()
        for tally in counted or []:
            for shelf in both_shelves(stores, tally.learner):
                sizes[shelf.name].add_metric([tally.learner.name], len(shelf))
        up.add_metric(["redis"], 1)
    except RedisError:
        up.add_metric(["redis"], 0)
    yield from (up, *sizes.values(), *_from_tallies(counted or []))


def _from_tallies(counted: list[Tally]) -> list[Metric]:
    examples, version = _gauge("examples", "Labelled frames kept."), _gauge("model_version", "The serving version.")
    unfinished = _gauge("trainings_unfinished", "Trainings queued or running.")
    labels = CounterMetricFamily("owlstream_labels", "Answers given.", labels=["learner", "answer"])
    trainings = CounterMetricFamily("owlstream_trainings", "Trainings ended.", labels=["learner", "outcome"])
    for tally in counted:
        name = tally.learner.name
        examples.add_metric([name], tally.examples)
        version.add_metric([name], tally.learner.model_version)
        unfinished.add_metric([name], tally.unfinished_trainings)
        for answer, count in tally.answers.items():
            labels.add_metric([name, answer], count)
        for outcome, count in tally.trainings.items():
            trainings.add_metric([name, outcome], count)
    return [examples, version, unfinished, labels, trainings]


def _gauge(name: str, description: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"owlstream_{name}", description, labels=["learner"])
