"""Event streams and metrics, read as any outside program would."""

import json
import signal
from contextlib import contextmanager, suppress

import psutil
from prometheus_client.parser import text_string_to_metric_families


class Stream:
    def __init__(self, response):
        self.response, self.last_id, self._lines = response, None, response.iter_lines()

    def __iter__(self):
        while (block := self.block()) is not None:
            if "data" in block:
                event = json.loads(block["data"])
                assert (event["id"], event["type"]) == (block["id"], block["event"])
                yield event

    def block(self):
        """None once the server has ended the stream."""
        fields = {}
        for line in self._lines:
            if not line:
                self.last_id = fields.get("id", self.last_id)
                return fields
            name, _, value = line.partition(": ")
            fields[name] = value
        return None

    def until(self, type_, most_pings=8):
        """Every event up to the first of this type."""
        events = []
        while not events or events[-1]["type"] != type_:
            block = self.block()
            assert block is not None, f"the stream ended after {events}"
            most_pings -= "" in block
            assert most_pings, f"no {type_} came after {events}"
            events += [json.loads(block["data"])] if "data" in block else []
        return events


@contextmanager
def following(learner, last_id=None, **query):
    headers = {} if last_id is None else {"Last-Event-ID": last_id}
    with learner.http.stream("GET", "events", params=query, headers=headers) as response:
        assert response.status_code == 200, response.read()
        assert response.headers["content-type"].startswith("text/event-stream")
        stream = Stream(response)
        assert "data" not in stream.block()
        yield stream


class Scrape:
    def __init__(self, learner):
        response = learner.root.get("/metrics")
        assert response.status_code == 200, response.text
        self.text, families = response.text, text_string_to_metric_families(response.text)
        self._samples = [
            sample
            for family in families
            for sample in family.samples
            if sample.labels.get("learner", learner.name) == learner.name
        ]

    def by(self, name, label, **labels):
        totals = {}
        for sample in self._samples:
            if sample.name == f"owlstream_{name}" and labels.items() <= sample.labels.items():
                totals[sample.labels.get(label)] = totals.get(sample.labels.get(label), 0) + sample.value
        return totals

    def __call__(self, name, **labels):
        """The sum of the samples that have these labels, or None."""
        return self.by(name, None, **labels).get(None)


@contextmanager
def frozen(*processes):
    def send(number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)
