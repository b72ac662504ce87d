import re

import httpx

from support.calls import Learner, connect, ok, refusal
from support.pictures import shots

PUBLIC = {"GET /health/live", "GET /health/ready"}
READS_STATUS = {
    "GET /v1/learners",
    "GET L",
    "GET L/sources",
    "GET L/classes",
    "GET L/trainings",
    "GET L/trainings/{training_id}",
    "GET L/models",
    "GET L/events",
    "GET L/accuracy",
    "GET /v1/keys/me",
}
# Whatever is not listed here is for admins alone.
ALLOWED = {
    "camera": {"POST L/frames", "GET /v1/keys/me"},
    "viewer": READS_STATUS | {"GET /metrics", "GET /v1/status"},
    "labeler": READS_STATUS
    | {f"GET L/{path}" for path in ("frames", "frames/{frame_id}", "frames/{frame_id}/image", "pool", "quarantine")}
    | {f"GET L/{path}" for path in ("pool/groups", "pool/latest", "pool/count", "suspects", "confusions")}
    | {"POST L/pool/look-alikes", "GET L/classes/{class_id}", "GET L/trainings/{training_id}/synthetic-images"}
    | {f"POST L/oracle/{path}" for path in ("queries", "labels", "leases", "release", "undo")}
    | {"GET L/labels", "GET L/examples", "GET L/examples/{example_id}", "POST L/examples", "POST L/classes"},
}


def statuses(http, learner):
    """Of every call in the API description, with made-up ids and an empty object as its body."""
    found = {}
    for path, methods in http.get("/openapi.json").json()["paths"].items():
        url = re.sub(r"{\w+}", "999999", path.replace("{learner}", learner))
        for method in methods:
            name = f"{method.upper()} {path.replace('/v1/learners/{learner}', 'L')}"
            with http.stream(method, url, json={} if method in ("post", "patch") else None) as answer:
                found[name] = answer.status_code
    return {name: status for name, status in found.items() if name not in PUBLIC}


def test_every_call_needs_a_key_with_its_role(learner):
    with httpx.Client(base_url=learner.served.url, trust_env=False) as anonymous:
        assert set(statuses(anonymous, learner.name).values()) == {401}
        assert "Bearer" in refusal(anonymous.post(f"{learner.path}/oracle/labels", content=b"{broken"), 401)
        assert [anonymous.get(f"/health/{probe}").status_code for probe in ("live", "ready")] == [200, 200]
    for role, allowed in ALLOWED.items():
        found = statuses(learner.as_role(role).root, learner.name)
        assert {name for name, status in found.items() if status != 403} == allowed
        assert max(found.values()) < 500


def test_a_limited_key_opens_one_learner_and_a_revoked_key_none(learner):
    issued = ok(learner.root.post("/v1/keys", json={"role": "admin", "learner": learner.name, "name": "site"}))
    limited = connect(learner.served, issued["key"])
    others = statuses(limited, "default")
    assert {name for name, status in others.items() if status != 403} == {"GET /v1/learners", "GET /metrics", "GET /v1/status", "GET /v1/keys/me"}
    assert [item["name"] for item in ok(limited.get("/v1/learners"))["items"]] == [learner.name]
    assert '"default"' not in limited.get("/metrics").text
    assert issued["key"] not in learner.root.get("/v1/keys?limit=1000").text

    ok(learner.root.delete(f"/v1/keys/{issued['id']}"))
    assert "revoked" in refusal(limited.get(learner.path), 401)


def test_learners_are_created_changed_and_deleted(learner):
    root = learner.root
    assert "exists" in refusal(root.post("/v1/learners", json={"name": learner.name}), 409)
    assert "name" in refusal(root.post("/v1/learners", json={"name": "../x"}), 422)
    assert "batch norm" in refusal(
        root.post("/v1/learners", json={"name": "v", "backbone": "vit_tiny_patch16_224"}), 422
    )
    assert "no_such_net" in refusal(root.post("/v1/learners", json={"name": "v", "backbone": "no_such_net"}), 422)
    assert "pool_sise" in refusal(root.patch(learner.path, json={"settings": {"pool_sise": 3}}), 422)
    refusal(root.delete("/v1/learners/default"), 409)

    learner.set(rules={"query": "paper"}, novelty_threshold=0.0)
    settings = learner.set(rules={"head": "paper"})["settings"]
    assert (settings["auto_train"], settings["rules"]["query"], settings["rules"]["head"]) == (False, "paper", "paper")
    learner.set(rules={"query": None, "head": None})
    learner.teach("gear", shots("gear", 1))
    learner.settle()
    assert learner.judge(shots("gear", 1, seed=1))[0]["verdict"] == "novel"
    learner.set(novelty_threshold=None)
    assert learner.judge(shots("gear", 1, seed=1))[0]["verdict"] == "known"

    learner.post(shots("crate", 1))
    ok(root.delete(learner.path))
    refusal(learner.http.post("frames", content=shots("gear", 1)[0]), 404)
    status = ok(root.post("/v1/learners", json={"name": learner.name}))
    assert (status["examples"], status["pool_size"], learner.judge(shots("gear", 1))[0]["top"]) == (0, 0, [])
    assert Learner(learner.served).judge(shots("gear", 1))[0]["verdict"] == "novel"
