"""The whole loop, through the real processes of one `owlstream serve`."""

import os
from contextlib import suppress

import pytest

from owlstream.bench.served import Served, wait_for
from support.calls import Learner, as_files, ok
from support.pictures import SIDES, black, lit_from
from support.servers import SMALL, alive

pytestmark = pytest.mark.slow
TESTS = {side: lit_from(side, 100, seed=1) for side in SIDES}


def accuracy(learner):
    hits = [frame["top"][0]["label"] == side for side, images in TESTS.items() for frame in learner.judge(images)]
    return sum(hits) / len(hits)


def yielding_threads(process):
    found = []
    for thread in process.threads():
        with suppress(ProcessLookupError):
            found += [thread.id] if os.sched_getscheduler(thread.id) == os.SCHED_BATCH else []
    return found


def test_the_whole_loop(tmp_path):
    with Served(tmp_path, training_lease=8, **SMALL) as served:
        learner = Learner(served)
        learner.set(auto_train=False, epochs=5, inversion_images=4, inversion_steps=4)

        # Frames arrive, and the gate learns what they look like.
        unlabelled = {frame["id"]: side for side in SIDES for frame in learner.post(lit_from(side, 250))}
        assert learner.settle()["gate"] == "calibrated"
        assert learner.judge([black()])[0]["verdict"] == "rejected"

        # Queries are answered, and then everything else. That is enough for a training to start by itself.
        def label(frame_ids):
            ok(learner.answer(*({"frame_id": id_, "label": unlabelled.pop(id_)} for id_ in frame_ids)))

        label([query["frame_id"] for query in learner.ask(20)])
        assert len(learner.judge(TESTS["top"][:1])[0]["top"]) == 2
        label([frame["id"] for frame in learner.items("pool")][10:])
        learner.settle()
        untrained = accuracy(learner)
        # The default head sees the light without a training, so that chance would decide a promotion.
        learner.set(rules={"head": "paper"})
        learner.settle()
        to_beat = accuracy(learner)
        learner.set(auto_train=True)
        (training,) = wait_for(lambda: learner.items("trainings"), "a training to start")
        assert training["trigger"] == "automatic"

        # Its worker is killed, is restarted, and trains again, while every frame is answered.
        learner.follow(training["id"], until=["inversion", "train_step"])
        worker = next(process for process in served.processes() if process.cmdline()[-2:] == ["--queue", "train"])
        yielding = {process.parent().cmdline()[-1] for process in served.processes() if yielding_threads(process)}
        assert yielding - {"upkeep"} == {"train"}
        assert not any(process.pid in yielding_threads(process) for process in worker.children()), "it takes locks"
        worker.kill()
        versions = []

        def ended():
            versions.append(
                ok(learner.http.post("frames?learn=false", files=as_files(TESTS["top"][:1])))["model_version"]
            )
            return (found := learner.items("trainings")[0])["finished_at"] and found

        training = wait_for(ended, "the training to end", 400)
        assert (training["state"], training["attempts"], training["synthetic_images"]) == ("promoted", 2, 4)
        assert versions == sorted(versions) and learner.settle()["model_version"] == 2
        assert accuracy(learner) > to_beat
        learner.set(auto_train=False, rules={"head": "default"})
        learner.settle()

        # Nothing is lost to kill -9.
        before = learner.judge(TESTS["top"]), learner.items("pool"), learner.status()
        served.kill()
        served.launch()
        served.wait_until_ready()
        assert (learner.judge(TESTS["top"]), learner.items("pool"), learner.status()) == before

        # A rollback keeps every label.
        ok(learner.http.post("models/1/activate"))
        assert (learner.settle()["examples"], learner.status()["model_version"]) == (before[2]["examples"], 1)
        assert abs(accuracy(learner) - untrained) <= 0.03
        processes = served.processes()
    wait_for(lambda: not any(alive(process) for process in processes), "every process to end")
