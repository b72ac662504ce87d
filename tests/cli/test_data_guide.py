"""Runs the examples of docs/data.md, as they are written there."""

import os
import re
import subprocess
import sys
from pathlib import Path

from owlstream.bench.served import isolated_environment
from support.calls import Learner, ok
from support.command_line import write_files
from support.pictures import black, shots

GUIDE = (Path(__file__).parents[2] / "docs/data.md").read_text()


def blocks(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL))


def test_the_guide_leads_from_a_folder_to_a_model_that_needs_no_owlstream(one_machine, tmp_path):
    learner = Learner.create(one_machine)
    for label, kind in (("apple", "gear"), ("crate", "crate")):
        write_files(tmp_path / "photos" / label, {f"{at}.jpg": image for at, image in enumerate(shots(kind, 26))})
    (tmp_path / "labels.csv").write_text(blocks("csv"))
    environment = isolated_environment({"url": one_machine.url, "key": one_machine.key})
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(*command):
        finished = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    for line in ["owlstream import labels.csv", *blocks("sh").splitlines()]:
        run("sh", "-c", f"{line.partition('#')[0]} --learner {learner.name}")
        learner.settle()
    assert learner.status()["examples"] == len(list(tmp_path.glob("examples/*/*.jpg"))) == 52
    assert learner.items("examples", ref="order-881")[0]["label"] == "apple"

    alone = "import sys; sys.modules.update(owlstream=None, torch=None)\n" + blocks("python")
    for image, verdict in ((shots("gear", 1)[0], "known"), (black(), "rejected")):
        (tmp_path / "photo.jpg").write_bytes(image)
        (frame,) = learner.judge([image])
        assert frame["verdict"] == verdict
        printed = run(sys.executable, "-c", alone).split()
        assert printed[0] == verdict and frame["label"] in (None, printed[1])
    ok(learner.root.delete(learner.path))
