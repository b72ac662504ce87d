"""A camera whose view has not changed skips the network, and loses nothing by it."""

import io

import numpy as np
import pytest
from PIL import Image

from owlstream.media.images.faults import to_image
from support.calls import ok
from support.pictures import encode, shots


@pytest.fixture
def service(in_process):
    return in_process


def scene_of(kind, size=(640, 480)):
    return np.asarray(Image.open(io.BytesIO(shots(kind, 1)[0])).resize(size)).astype(float)


def filmed(scene, seed, noise=3):
    return encode(to_image(scene + np.random.default_rng(seed).normal(0, noise, (*scene.shape[:2], 1))), quality=85)


@pytest.mark.parametrize("size", [(640, 480), (1920, 1080)])
def test_noise_is_no_change_and_a_few_pixels_are(learner, measured, size):
    scene = scene_of("gear", size)
    first, *later = (learner.post([filmed(scene, seed)])[0] for seed in range(3))
    assert len(measured) == 1 and {frame["duplicate_of"] for frame in later} == {first["id"]}

    side = size[0] // 100
    scene[-side:, -side:] += np.where(scene[-1, -1] > 127, -60, 60)
    learner.post([filmed(scene, 3)])
    assert len(measured) == 2


def test_a_label_its_erasure_and_a_setting_count_on_the_next_still_frame(learner, measured):
    learner.teach("crate", shots("crate", 1))
    learner.teach("wedge", shots("wedge", 1))
    scene = scene_of("gear")
    (first,) = learner.post([filmed(scene, 0)])
    measured.clear()
    (example,) = ok(learner.answer({"frame_id": first["id"], "label": "gear"}))["examples"]
    assert learner.post([filmed(scene, 1)])[0]["label"] == "gear"
    ok(learner.http.delete(f"examples/{example['id']}"))
    assert learner.post([filmed(scene, 2)])[0]["top"][0] == pytest.approx(first["top"][0], abs=1e-3)
    for threshold, verdict in ((1e-9, "novel"), (1 - 1e-9, "known")):
        learner.set(novelty_threshold=threshold)
        assert learner.post([filmed(scene, 3)])[0]["verdict"] == verdict
    assert not measured


def test_each_frame_of_a_batch_is_compared_with_the_one_before(learner, measured):
    for kind in ("gear", "crate"):
        learner.teach(kind, [filmed(scene_of(kind), 9)])
    measured.clear()
    kinds = ["gear", "gear", "crate", "crate", "gear"]
    frames = learner.judge([filmed(scene_of(kind), seed) for seed, kind in enumerate(kinds)])
    assert [frame["top"][0]["label"] for frame in frames] == kinds and len(measured) == 3


def test_a_faint_change_counts_in_a_dark_scene(learner, measured):
    scene = scene_of("gear") / 16
    learner.post([filmed(scene, 0, noise=0)])
    scene[200:320, 300:420] += 3
    learner.post([filmed(scene, 0, noise=0)])
    assert len(measured) == 2


def test_cameras_and_inspections_share_nothing(new_learner, measured):
    learner, inspection, image = new_learner(), new_learner(task="inspect"), filmed(scene_of("gear"), 0)
    for source in ("north", "south"):
        learner.post([image], source=source)
    inspection.post([image, image])
    assert len(measured) == 4
