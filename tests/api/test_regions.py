"""One image gives many frames: a source's regions, or a caller's own crops."""

import io

import numpy as np
import pytest
from PIL import Image

from owlstream.learner import judging
from owlstream.learner.sweeping import sweep
from owlstream.media.images.faults import FAULTS, to_image
from owlstream.store.redis.views import Views
from owlstream.store.sql import learners
from support.calls import as_files, ok, refusal
from support.pictures import encode, shots

HALVES = [{"name": "west", "box": [0, 0, 0.5, 1]}, {"name": "east", "box": [0.5, 0, 1, 1]}]


def put(learner, regions, source="yard"):
    return learner.http.put(f"sources/{source}/regions", json={"regions": regions})


def test_regions_are_kept_beside_the_other_settings(learner):
    assert ok(learner.http.get("sources/north/gate/regions")) == {"regions": []}
    assert ok(put(learner, HALVES, "north/gate")) == {"regions": HALVES}
    source = ok(learner.http.patch("sources/north/gate", json={"expected_interval": 5}))
    assert source["regions"] == HALVES
    ok(put(learner, [], "north/gate"))
    assert [(one["expected_interval"], one["regions"]) for one in learner.items("sources")] == [(5, [])]


@pytest.mark.parametrize(
    "name, box",
    [
        ("empty", [0.5, 0.1, 0.5, 0.2]),
        ("outside", [0.5, 0.5, 1.2, 1]),
        ("in pixels", [10, 10, 60, 40]),
        ("short", [0, 0, 1]),
        ("boolean", [0, 0, True, 1]),
        ("west", [0, 0, 1, 1]),
    ],
)
def test_a_bad_region_is_named_and_the_old_ones_stay(learner, name, box):
    ok(put(learner, HALVES))
    assert repr(name) in refusal(put(learner, [*HALVES, {"name": name, "box": box}]), 422)
    assert ok(learner.http.get("sources/yard/regions")) == {"regions": HALVES}


def side_by_side(*kinds, seed=0):
    return np.hstack([np.asarray(Image.open(io.BytesIO(shots(kind, 1, seed)[0]))) for kind in kinds]).astype(float)


def photo(scene, noise=0, seed=0):
    return encode(to_image(np.random.default_rng(seed).normal(scene, noise)), quality=90)


def post(learner, image, **options):
    params = {"source": "yard"} | options.pop("params", {})
    return ok(learner.http.post("frames", params=params, content=image, **options))["frames"]


def stored(learner, frame):
    return Image.open(io.BytesIO(learner.http.get(f"frames/{frame['id']}/image").content))


@pytest.fixture
def yard(learner):
    ok(put(learner, HALVES))
    return learner


only_in_process = pytest.mark.parametrize("service", ["in_process"], indirect=True)


def test_each_region_is_a_frame_and_is_judged_as_its_crop_would_be(yard):
    for kind in ("gear", "crate"):
        yard.teach(kind, shots(kind, 3, seed=1))
    yard.settle()
    image = photo(side_by_side("gear", "crate"))
    west, east = post(yard, image, params={"ref": "noon"})
    assert [(one["region"], one["crop"], one["label"], one["ref"]) for one in (west, east)] == [
        ("west", [0, 0, 0.5, 1], "gear", "noon"),
        ("east", [0.5, 0, 1, 1], "crate", "noon"),
    ]
    assert stored(yard, east).size == (256, 256)
    (alone,) = post(yard, image, params={"crop": "0.5,0,1,1", "learn": False})
    assert (alone["region"], alone["novelty"]) == (None, pytest.approx(east["novelty"], abs=0.01))

    assert [frame["id"] for path in ("frames", "pool") for frame in yard.items(path, region="east")] == [east["id"]] * 2
    ok(yard.answer({"frame_id": east["id"], "label": "crate"}))
    assert [example["region"] for example in yard.items("examples", ref="noon")] == ["east"]


def test_a_small_region_of_a_large_picture_keeps_its_pixels(learner):
    ok(put(learner, [{"name": "all", "box": [0, 0, 1, 1]}, {"name": "dial", "box": [0.5, 0.5, 0.52, 0.53]}]))
    frames = post(learner, encode(Image.new("RGB", (4000, 3000), "teal")))
    assert [stored(learner, frame).size for frame in frames] == [(640, 480), (80, 90)]
    assert max(Image.open(io.BytesIO(learner.http.get("sources/yard/view").content)).size) <= 1920


def test_each_region_has_its_own_duplicates(yard):
    both_gears, other = photo(side_by_side("gear", "gear")), photo(side_by_side("gear", "crate"))
    first, second, third = (post(yard, image) for image in (both_gears, other, both_gears))
    assert [[one["pool"] for one in frames] for frames in (first, second)] == [["added"] * 2, ["duplicate", "added"]]
    assert [frame["duplicate_of"] for frame in third] == [frame["id"] for frame in first]
    ok(yard.answer({"frame_id": first[0]["id"], "action": "ignore"}))
    assert [frame["duplicate_of"] for frame in post(yard, both_gears)] == [None, first[1]["id"]]


def test_a_repeated_post_counts_each_region_once(yard):
    image = photo(side_by_side("gear", "crate"))
    first, again = (post(yard, image, headers={"Idempotency-Key": "k"}) for _ in range(2))
    assert [(one["id"], one["pool"]) for one in again] == [(one["id"], "added") for one in first]
    assert yard.status()["pool_size"] == 2


def test_an_unreadable_file_in_a_batch_keeps_its_regions_places(yard):
    frames = yard.post([b"not a picture", photo(side_by_side("gear", "crate"))], source="yard")
    expected = [("west", "invalid"), ("east", "invalid"), ("west", "novel"), ("east", "novel")]
    assert [(frame["region"], frame["verdict"]) for frame in frames] == expected
    assert "not an image" in refusal(yard.http.post("frames?source=yard", content=b"not a picture"), 422)


def test_one_file_gives_a_frame_for_each_crop(yard):
    image, crops = photo(side_by_side("gear", "crate")), ["0.5,0,1,0.5", "0,0,0.25,1", "0.5,0,1,0.5"]
    frames = post(yard, image, params={"crop": crops, "ref": ["a", "b", "c"]})
    assert [(one["ref"], one["region"], one["pool"]) for one in frames] == [
        ("a", None, "added"),
        ("b", None, "added"),
        ("c", None, "duplicate"),
    ]
    assert [stored(yard, frame).size for frame in frames[:2]] == [(256, 128), (128, 256)]
    refusal(yard.http.get("sources/yard/view"), 404)

    in_a_form = ok(yard.http.post("frames", data={"crop": ["0,0,2,1", crops[0]]}, files=as_files([image])))["frames"]
    assert [frame["verdict"] for frame in in_a_form] == ["invalid", "novel"]
    assert "Crop 2" in refusal(yard.http.post("frames", params={"crop": [crops[0], "0,0,2,1"]}, content=image), 422)
    assert "3 crops" in refusal(yard.http.post("frames", params={"crop": crops, "ref": [1, 2]}, content=image), 422)
    assert len(yard.teach("part", [image], crop=crops[:2])) == 2


def test_too_many_regions_crops_or_frames_are_refused(learner):
    image, grid = shots("gear", 1)[0], [{"name": f"{at}", "box": [0, 0, 1, 1]} for at in range(257)]
    assert "256" in refusal(put(learner, grid), 422)
    assert "256" in refusal(learner.http.post("frames", params={"crop": ["0,0,1,1"] * 257}, content=image), 413)
    ok(put(learner, grid[:256]))
    assert "4096" in refusal(learner.http.post("frames?source=yard", files=as_files([image] * 17)), 413)


@only_in_process
def test_an_image_whose_crops_outgrow_a_step_keeps_their_order(yard, monkeypatch):
    monkeypatch.setattr(judging, "STEP_BYTES", 1)
    frames = post(yard, photo(side_by_side("gear", "crate")))
    assert [(frame["region"], frame["pool"]) for frame in frames] == [("west", "added"), ("east", "added")]


@only_in_process
def test_an_unchanged_region_skips_the_network_and_still_learns(yard, measured):
    scene = side_by_side("gear", "crate")
    west, _ = post(yard, photo(scene, noise=3))
    ok(yard.answer({"frame_id": west["id"], "label": "gear"}))
    measured.clear()
    assert post(yard, photo(scene, noise=3, seed=1))[0]["label"] == "gear"
    assert not measured

    scene[100:103, 400:403] += np.where(scene[101, 401] > 127, -60, 60)
    post(yard, photo(scene, noise=3, seed=2))
    assert len(measured) == 1


@only_in_process
@pytest.mark.parametrize("fault", ["blur", "noise"])
def test_a_fault_that_leaves_the_colours_in_place_is_a_change(yard, measured, fault):
    post(yard, photo(scene := side_by_side("gear", "crate")))
    measured.clear()
    post(yard, encode(FAULTS[fault](to_image(scene), np.random.default_rng(0))))
    assert len(measured) == 2


@only_in_process
def test_railings_that_slide_away_in_a_large_region_are_a_change(yard, measured):
    scene = np.full((360, 1280, 3), 100.0)
    behind = photo(scene)
    scene[100:120, 300:320] += np.tile([-40, -40, 0, 40, 40], 4)[:, None]
    post(yard, photo(scene))
    measured.clear()
    post(yard, behind)
    assert len(measured) == 1


@only_in_process
def test_a_slow_change_adds_up(yard, measured):
    scene, encoded = side_by_side("gear", "crate"), []
    for step in range(9):
        measured.clear()
        post(yard, photo(scene - step))
        encoded.append(len(measured))
    assert encoded[:2] == [2, 0] and 2 <= sum(encoded[2:]) <= 4


@only_in_process
@pytest.mark.parametrize("what", ["example", "class", "source", "regions", "age"])
def test_the_whole_view_is_removed(service, yard, what):
    def in_redis():
        return Views(service.stores, service.stores.sql.run_read(learners.find, yard.name).id).image("yard")

    image = photo(side_by_side("gear", "crate"))
    post(yard, image, params={"learn": False})
    assert not in_redis()
    west, _ = post(yard, image)
    (example,) = ok(yard.answer({"frame_id": west["id"], "label": "gear"}))["examples"]
    ok(yard.http.delete(f"examples/{yard.teach('crate', shots('crate', 1))[0]}"))
    sweep(service.stores)
    assert Image.open(io.BytesIO(yard.http.get("sources/yard/view").content)).size == (512, 256)

    if what == "regions":
        ok(put(yard, []))
        sweep(service.stores)
    elif what == "age":
        yard.set(max_frame_age=1)
        yard.wait_for(lambda: sweep(service.stores) or not in_redis(), "the view to expire")
    else:
        paths = {"example": f"examples/{example['id']}", "class": f"classes/{yard.classes()['gear']['id']}"}
        ok(yard.http.delete(paths.get(what, "sources/yard")))
    assert not in_redis()
    refusal(yard.http.get("sources/yard/view"), 404)
    if what == "example":
        post(yard, image)
        assert yard.http.get("sources/yard/view").is_success
