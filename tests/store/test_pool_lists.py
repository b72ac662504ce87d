"""Pools larger than a request may judge, and upkeep judging them again. The limits are lowered to fit."""

from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import update

from owlstream.contract.errors import InvalidInput, Unavailable
from owlstream.contract.frames import Frame, Origin
from owlstream.contract.learners import NewKey, NewLearner
from owlstream.contract.oracle import ClassChoice
from owlstream.contract.values import now
from owlstream.learner import calibrating, labels, pool_lists, rejudging, switching, training, upkeep
from owlstream.learner.browsing import FrameFilter
from owlstream.learner.due import due
from owlstream.learner.loading import Loaded, Loader
from owlstream.learner.pool import Arrival, Content, PoolWriter
from owlstream.media.images.decode import decode
from owlstream.migrations.upgrade import upgrade
from owlstream.models.gate.registry import GATES
from owlstream.models.query.retention import keep_score
from owlstream.store.paging import Paging
from owlstream.store.redis import frame_store
from owlstream.store.redis.frame_store import FrameStore
from owlstream.store.settings import Settings
from owlstream.store.sql import keys, learners
from owlstream.store.sql.frames import Copy
from owlstream.store.sql.tables import CalibrationRow
from owlstream.store.stores import Stores
from owlstream.workers.upkeep import keep_up
from support.pictures import shots
from support.servers import RedisServer
from support.tiny import tiny_backbone


class Site:
    """One learner, with no API or worker running beside the test."""

    def __init__(self, stores):
        self.stores, self.loader, self.count = stores, Loader(stores.sql), 0
        switching.create_learner(stores, NewLearner(name="one", settings={"pool_size": 30, "auto_train": False}))
        with stores.sql.write() as session:
            self.caller = keys.identify(session, keys.digest(keys.create(session, NewKey(role="admin")).key))

    @property
    def loaded(self):
        return self.loader.load("one")

    def post(self, images, source="camera"):
        loaded, arrivals = self.loaded, []
        features = loaded.embed(images)
        judgements = loaded.verdicts(loaded.unpack(features), [source] * len(images))
        for image, row, judgement in zip(images, features, judgements, strict=True):
            self.count += 1
            frame = Frame(**dict(judgement), id=f"F{self.count:03}", source=source, received_at=now())
            arrivals.append(Arrival(frame, Content(decode(image), row)))
        frames = PoolWriter(self.stores).write(loaded, arrivals)
        return [frame.id for frame in frames if frame.pool == "added"]

    def teach(self, kind):
        images, origin = shots(kind, 6, seed=9), Origin(source="direct", received_at=now())
        rows = enumerate(zip(images, self.loaded.embed(images), strict=True))
        copies = [Copy(f"{kind}{number}", origin, *row) for number, row in rows]
        labels.add_examples(self.stores, self.loaded, self.caller, ClassChoice(label=kind), copies)

    def due(self):
        with self.stores.sql.read() as session:
            return due(self.stores, session, learners.find(session, "one"))

    def wait(self, seconds):
        with self.stores.sql.write() as session:
            session.execute(update(CalibrationRow).values(created_at=now() - timedelta(seconds=seconds)))

    def run_upkeep(self):
        upkeep.Upkeep(self.stores).run_until_idle("one")
        assert not self.due().busy

    def page(self, order="newest", similar_to=None, limit=100, cursor=None, **wanted):
        paging = Paging(limit, cursor)
        return pool_lists.page(self.stores, self.loaded, "pool", FrameFilter(**wanted), order, similar_to, paging)

    def every(self, **query):
        found = (page := self.page(**query)).items
        while page.next:
            found += (page := self.page(**query, cursor=page.next)).items
        return found


@pytest.fixture
def site(tmp_path, monkeypatch):
    for module in (pool_lists, rejudging):
        monkeypatch.setattr(module, "JUDGED_AT_ONCE", 4)
    monkeypatch.setattr(pool_lists, "MOST_JUDGED", 8)
    monkeypatch.setattr(frame_store, "LISTED_AT_ONCE", 5)
    with RedisServer(tmp_path) as server:
        stores = Stores.open(
            Settings(data_dir=tmp_path, redis_url=server.url, backbone=tiny_backbone(tmp_path / "net"))
        )
        upgrade(stores.sql)
        yield Site(stores)


@pytest.fixture
def judged(monkeypatch):
    """The size of each batch that is judged."""
    sizes, verdicts = [], Loaded.verdicts

    def counted(loaded, frames, *args, **options):
        sizes.append(len(frames))
        return verdicts(loaded, frames, *args, **options)

    monkeypatch.setattr(Loaded, "verdicts", counted)
    return sizes


def ids(frames):
    return [frame.id for frame in frames]


def fill_then_teach(site):
    gears, crates = site.post(shots("gear", 6), "few"), site.post(shots("crate", 22))
    assert len(gears) > 3 and len(crates) > 16
    site.teach("gear")
    site.teach("crate")
    return gears, crates


def test_a_filter_judges_a_bounded_part_of_the_pool_and_its_cursor_finds_the_rest(site, judged):
    gears, _ = fill_then_teach(site)
    expected = [frame.id for frame in site.every() if frame.label == "gear"]
    assert expected and set(expected) <= set(gears)
    judged.clear()
    assert site.page(label="gear").next and sum(judged) == 8 and max(judged) == 4
    assert ids(site.every(label="GEAR")) == expected

    site.run_upkeep()
    everything = site.every()
    expected = [frame.id for frame in everything if frame.label == "gear"]
    judged.clear()
    page = site.page(label="gear")
    assert (ids(page.items), page.next, sum(judged)) == (expected, None, len(expected))
    for verdict in ("known", "novel"):
        assert ids(site.every(verdict=verdict, limit=3)) == [one.id for one in everything if one.verdict == verdict]


def test_the_order_of_novelty_is_todays_or_is_refused(site, judged):
    gears, _ = fill_then_teach(site)
    with pytest.raises(Unavailable, match="judged again"):
        site.page("novelty")
    assert sorted(ids(site.every(order="novelty", source="few", limit=2))) == gears

    site.run_upkeep()
    judged.clear()
    assert len(site.page("novelty", limit=3).items) == sum(judged) == 3
    # Frames from a replica that had not yet seen the last label, and thought them all new.
    late = site.loaded.learner
    behind = FrameStore(site.stores, replace(late, label_revision=late.label_revision - 1), "pool")
    wrong = {frame.id: (frame.model_copy(update={"novelty": 1}), 0) for frame in site.page(limit=5).items}
    behind.rescore(wrong)
    today, listed = {frame.id: frame.novelty for frame in site.every()}, site.every(order="novelty", limit=3)
    assert sorted(ids(listed)) == sorted(today) and len(set(today.values())) > 1
    assert [frame.novelty for frame in listed] == pytest.approx(sorted(today.values(), reverse=True), abs=2e-4)
    assert [today[frame.id] for frame in listed] == pytest.approx([frame.novelty for frame in listed], abs=2e-4)


@pytest.mark.parametrize("order", ["newest", "oldest", "novelty"])
def test_pages_skip_and_repeat_nothing_though_their_last_frame_has_gone(site, order):
    pooled, seen = site.post(shots("crate", 22)), []  # with no label yet, all are equally novel
    page = site.page(order, limit=3)
    while page.next:
        seen += ids(page.items)
        FrameStore(site.stores, site.loaded.learner, "pool").remove(seen[-1:])
        page = site.page(order, limit=3, cursor=page.next)
    assert seen + ids(page.items) == (pooled[::-1] if order == "newest" else pooled)


def test_a_search_and_a_comparison_have_limits(site, monkeypatch):
    gears, crates = fill_then_teach(site)
    alike = site.every(similar_to=gears[0], limit=4)
    assert alike[0].id == gears[0] and sorted(ids(alike)) == gears + crates
    assert [one.similarity for one in alike] == sorted((one.similarity for one in alike), reverse=True)
    monkeypatch.setattr(pool_lists, "MOST_COMPARED", 10)
    monkeypatch.setattr(pool_lists, "MOST_SEARCHED", 8)
    with pytest.raises(InvalidInput, match="at most 10 frames"):
        site.page(similar_to=gears[0])
    assert sorted(ids(site.every(similar_to=gears[0], source="few"))) == gears
    assert site.page(ref="none").next and site.every(ref="none") == []


@pytest.mark.parametrize("written_by_the_first_release", [False, True])
def test_frames_from_before_the_first_label_give_way_to_better_ones(site, written_by_the_first_release):
    early = site.post(shots("gear", 60))
    if written_by_the_first_release:
        prefix = f"owlstream:learner:{site.loaded.learner.id}:pool:"
        assert site.stores.redis.delete(*(prefix + index for index in ("judged", "novelty", "class"))) == 3
        assert len(site.every(verdict="novel")) == 30
    site.teach("gear")
    site.teach("crate")
    site.run_upkeep()
    assert len(early) >= len(site.every(order="novelty")) == 30
    dull = {frame.id for frame in site.every() if max(frame.novelty, 1 - frame.confidence) < 0.1}

    # Less puzzling than the early frames were when they came, and more than they are now.
    loaded = site.loaded
    later = Frame(id="later", verdict="known", confidence=0.5, novelty=0.1, source="camera", received_at=now())
    pool, image = FrameStore(site.stores, loaded.learner, "pool"), shots("wedge", 1)[0]
    before = set(pool.ids())
    stored = frame_store.StoredFrame(later, image, loaded.embed([image])[0], b"", keep_score(later, later.received_at))
    assert pool.add(site.stores.redis, [stored]) == [True]
    assert before - set(pool.ids()) <= dull


def test_while_labels_keep_coming_each_calibration_brings_one_turn_of_judging(site, judged, monkeypatch):
    monkeypatch.setattr(upkeep, "JUDGING_SECONDS", 0)
    fill_then_teach(site)
    site.wait(3)
    judged.clear()
    keep_up(site.stores, "one")
    site.wait(3)
    keep_up(site.stores, "one")
    assert judged == [4] and site.due().busy and not site.due().upkeep
    site.wait(6)
    assert site.due().upkeep


def test_a_learner_deleted_during_its_calibration_is_no_failure(site, monkeypatch):
    site.post(shots("gear", 2))
    for kind in ("gear", "crate"):
        site.teach(kind)
    site.wait(60)
    monkeypatch.setattr(calibrating.schedule, "is_due", lambda *_: True)
    fit_gate = GATES["default"].fit

    def fit_and_delete(*args):
        with site.stores.sql.write() as session:
            learners.remove(session, learners.find(session, "one"))
        return fit_gate(*args)

    monkeypatch.setattr(GATES["default"], "fit", fit_and_delete)
    keep_up(site.stores, "one")
    with site.stores.sql.read() as session:
        assert learners.every(session) == []


def test_a_training_runs_as_a_plain_call(site):
    site.teach("gear")
    ended = training.train_now(site.stores, "one")
    assert (ended.state, ended.trigger) == ("declined", "request") and ended.reason
    site.run_upkeep()
