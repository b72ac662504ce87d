"""The real `owlstream` command, pointed at a learner of a running service."""

import json
import subprocess

from owlstream.bench.served import OWLSTREAM, isolated_environment


def run(learner, *arguments, key=None, **options):
    environment = isolated_environment({"url": learner.served.url, "key": key or learner.served.key})
    command = [*OWLSTREAM, *map(str, arguments), "--learner", learner.name]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900, **options)


def result_of(learner, *arguments, **options):
    finished = run(learner, *arguments, "--json", **options)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


def failure_of(learner, *arguments, **options):
    finished = run(learner, *arguments, **options)
    assert finished.returncode == 1 and "Traceback" not in finished.stderr, finished.stderr
    return finished.stderr


def write_files(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
