import pytest

from support.calls import as_files, ok, refusal
from support.pictures import shots

GEARS, CRATES, WEDGES = shots("gear", 4), shots("crate", 4), shots("wedge", 4)
PROBES = [shots(kind, 1, seed=7)[0] for kind in ("gear", "crate", "wedge", "tag")]


def head(learner):
    """What the learner makes of a few pictures, by class name."""
    learner.settle()
    return [
        {"novelty": frame["novelty"]} | {entry["label"]: entry["probability"] for entry in frame["top"]}
        for frame in learner.judge(PROBES)
    ]


def test_a_frame_id_with_another_label_is_refused_but_a_late_repeat_is_not(learner):
    def add(label):
        return learner.http.post(f"examples?label={label}&frame_id=mine", content=GEARS[0])

    (example,) = ok(add("gear"))["examples"]
    assert "'gear'" in refusal(add("wedge"), 409)
    ok(learner.http.patch(f"examples/{example['id']}", json={"label": "cog"}))
    assert ok(add("Gear"))["examples"] == ok(add("cog"))["examples"] == [example]
    assert [one["label"] for one in learner.items("examples")] == ["cog"]


def test_edits_leave_the_head_that_the_final_examples_would_give(new_learner):
    edited, direct = new_learner(), new_learner()
    edited.teach("cog", GEARS[:1])
    stray, erased = edited.teach("crate", [GEARS[1], WEDGES[3]])
    edited.teach("crate", CRATES[:1])
    edited.teach("triangle", WEDGES[:1])
    edited.teach("rubbish", CRATES[1:])
    edited.teach("wedge", WEDGES[1:2])
    before, classes = head(edited), edited.classes()

    assert ok(edited.http.patch(f"examples/{stray}", json={"label": "cog"}))["class_id"] == classes["cog"]["id"]
    ok(edited.http.delete(f"examples/{erased}"))
    ok(edited.http.delete(f"classes/{classes['rubbish']['id']}"))
    merged = ok(edited.http.post(f"classes/{classes['triangle']['id']}/merge", json={"into": classes["wedge"]["id"]}))
    renamed = ok(edited.http.patch(f"classes/{classes['cog']['id']}", json={"name": "gear"}))
    assert (merged["examples"], renamed) == (2, classes["cog"] | {"name": "gear", "examples": 2})
    assert {entry["label"] for entry in edited.judge(PROBES)[0]["top"]} == {"gear", "crate", "wedge"}

    for label, images in (("gear", GEARS[:2]), ("crate", CRATES[:1]), ("wedge", WEDGES[:2])):
        direct.teach(label, images)
    expected = head(direct)
    assert head(edited) == [pytest.approx(frame, abs=2e-3) for frame in expected]
    assert before != expected


def test_an_erased_example_is_gone_for_good(learner):
    (frame,) = learner.post(GEARS[:1])
    (example,) = ok(learner.answer({"frame_id": frame["id"], "label": "gear"}))["examples"]
    assert learner.judge(GEARS[:1])[0]["label"] == "gear"
    ok(learner.http.delete(f"examples/{example['id']}"))

    assert learner.judge(GEARS[:1])[0]["top"] == []
    refusal(learner.http.get(f"frames/{frame['id']}/image"), 404)
    refusal(learner.http.delete(f"examples/{example['id']}"), 404)
    refusal(learner.answer({"frame_id": frame["id"], "label": "gear"}), 409)
    assert [change["change"] for change in learner.items("labels")] == ["class_created", "labelled", "erased"]


def test_adding_examples_is_safe_to_repeat_and_reports_bad_files(learner):
    def add():
        files = as_files([GEARS[0], b"broken", GEARS[1]])
        return ok(learner.http.post("examples?label=gear", files=files, headers={"Idempotency-Key": "import-1"}))

    first = add()
    assert len(first["examples"]) == 2 and [(bad["index"], bad["name"]) for bad in first["invalid"]] == [(1, "1.jpg")]
    assert add() == first and learner.status()["examples"] == 2
    ok(learner.http.delete(f"examples/{first['examples'][0]['id']}"))
    again = learner.http.post("examples?label=Gear", files=as_files(GEARS[:1]), headers={"Idempotency-Key": "import-1"})
    assert "a new one" in refusal(again, 409)
    assert "not empty" in refusal(learner.http.post("examples?label=%20", content=GEARS[0]), 422)
    assert "label" in refusal(learner.http.post("examples", content=GEARS[0]), 422)
    refusal(learner.http.post("examples?label=ghost", files=as_files([b"broken"])), 422)
    assert list(learner.classes()) == ["gear"]


def test_class_names_stay_text_and_ids_are_not_reused(new_learner):
    learner, other = new_learner(), new_learner()
    names = ["'; DROP TABLE classes; --", "<b>../x</b>", "=1+1", "歯車", "100%"]
    ids = [ok(learner.http.post("classes", json={"name": name}))["id"] for name in names]
    assert list(learner.classes()) == names
    assert "merge" in refusal(learner.http.patch(f"classes/{ids[0]}", json={"name": "歯車"}), 409)
    refusal(learner.http.post("classes", json={"name": "a\0b"}), 422)
    refusal(learner.http.post(f"classes/{ids[0]}/merge", json={"into": ids[0]}), 422)
    refusal(learner.http.delete(f"classes/{10**30}"), 422)
    refusal(other.http.delete(f"classes/{ids[0]}"), 404)

    ok(learner.http.delete(f"classes/{ids[-1]}"))
    assert ok(learner.http.post("classes", json={"name": names[-1]}))["id"] > ids[-1]
