"""The pool, the quarantine and the sample for audits: bounded stores of frames in Redis.

Under a store's prefix, hashes by frame id hold each part of a frame (`record`, `image`, `features`, `thumbnail`,
`source`). Sorted sets index them: `time`, `tag`, `interest`, and `latest:SOURCE` and `keep:SOURCE` for each source.
`novelty` (negated, so that the most novel is first), `class` and the keep scores follow from a frame's last judgement,
and `judged` says what state of the learner gave that. Each region has a `latest:` too, under a name that the hash
`region` gives for each of its frames, and the set `regions` lists.
"""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from importlib.resources import files
from itertools import islice
from typing import Any, Literal, get_args

from ...contract.frames import Frame, Judgement
from ...contract.overview import FrameStoreFigures
from ...contract.values import now
from ..paging import Rank
from ..sql.learners import Learner
from ..stores import Stores
from .connection import redis_prefix

FrameStoreName = Literal["pool", "quarantine", "audits"]
FRAME_STORES: tuple[FrameStoreName, ...] = get_args(FrameStoreName)
AUDIT_CAPACITY = 100
Part = Literal["record", "image", "thumbnail", "source", "judgement"]
RECENT_FRAMES, RECENT_OF_A_REGION = 48, 16
NO_CLASS = 0
REMOVED_AT_ONCE = LISTED_AT_ONCE = 500  # Redis serves nobody else while a script runs
CALLS_A_TRIM = 20
_SCRIPT = files(__package__).joinpath("frame_store.lua").read_text()


@dataclass(frozen=True)
class StoredFrame:
    frame: Frame
    image: bytes
    features: bytes
    thumbnail: bytes
    keep_score: float
    """A full store evicts the lowest first."""


@dataclass(frozen=True)
class SourceState:
    """What decides whether a source's next frame is worth writing."""

    latest: list[str]
    least_kept: float
    """A frame whose keep score is lower would be evicted at once."""


class FrameStore:
    def __init__(self, stores: Stores, learner: Learner, name: FrameStoreName) -> None:
        self.name = name
        self._redis: Any = stores.redis  # the library types each reply as possibly awaitable
        self._prefix = _store_prefix(learner.id, name)
        self._tag = learner.features_tag
        # Each of the three only rises, so their sum changes whenever a judgement can. Only the pool is judged again.
        state = learner.calibration + learner.label_revision + learner.settings_revision
        self._learner_state = 1 + (state if name == "pool" else 0)
        capacities = {"pool": learner.settings.pool_size, "quarantine": learner.settings.quarantine_size}
        self.capacity = capacities.get(name, AUDIT_CAPACITY)
        self._budget, self._max_age = stores.settings.pool_bytes, learner.settings.max_frame_age

    def __len__(self) -> int:
        return self.count(None)

    def count(self, source: str | None) -> int:
        return self._redis.zcard(self._prefix + _time_index(source))

    def figures(self) -> FrameStoreFigures:
        reading = self._redis.pipeline(transaction=False).zcard(self._prefix + "time").get(self._prefix + "evictions")
        size, evictions, oldest = reading.zrange(self._prefix + "time", 0, 0, withscores=True).execute()
        oldest_at = datetime.fromtimestamp(oldest[0][1], UTC) if oldest else None
        return FrameStoreFigures(size=size, capacity=self.capacity, oldest_at=oldest_at, evictions=evictions or 0)

    def source_states(self, sources: Collection[str]) -> dict[str, SourceState]:
        found = self._run("source states", self.capacity, RECENT_FRAMES, *sources)
        return {
            source: SourceState(latest.decode().split(), float(least_kept))
            for source, (latest, least_kept) in zip(sources, found, strict=True)
        }

    def latest_of_regions(self, source: str, regions: Collection[str]) -> dict[str, list[str]]:
        names = [_region_name(source, region) for region in regions]
        found = self._run("latest", RECENT_OF_A_REGION, *names) if names else []
        return {region: ids.decode().split() for region, ids in zip(regions, found, strict=True)}

    def add(self, transaction: Any, items: Sequence[StoredFrame], turned_away: int = 0) -> Any:
        """Evicts to make room. Frames that were `turned_away` unwritten count as evicted.

        A store that is far over a lowered bound shrinks by about REMOVED_AT_ONCE frames a call.
        Redis's reply says of each item whether it is still there.
        """
        values: list[str | float | bytes] = [self.capacity, self._budget, turned_away, REMOVED_AT_ONCE]
        for item in items:
            frame = item.frame
            values += [frame.id, frame.source, frame.received_at.timestamp(), self._tag]
            values += self._scores(frame, item.keep_score)
            values += [frame.model_dump_json(), item.image, item.features, item.thumbnail]
            values += [_region_name(frame.source, frame.region) if frame.region else ""]
        return transaction.eval(_SCRIPT, 0, "add", self._prefix, *values)

    def needs_trimming(self) -> bool:
        return len(self) > self.capacity or bool(self._expired(1))

    def trim(self) -> None:
        """Removes expired frames, then evicts. A very large store takes several trims."""
        for _ in range(CALLS_A_TRIM):
            if expired := self._expired(REMOVED_AT_ONCE):
                self.remove(expired)
                continue
            self.add(self._redis, [])
            if len(self) <= self.capacity:
                return

    def remove(self, ids: Sequence[str]) -> None:
        for start in range(0, len(ids), REMOVED_AT_ONCE):
            self._run("remove", *ids[start : start + REMOVED_AT_ONCE])

    def refresh(self, features: dict[str, bytes]) -> None:
        """Replaces the features of those frames that are still there."""
        self._run("refresh", "features", self._tag, *(value for pair in features.items() for value in pair))

    def keep_judgements(self, judgements: Mapping[str, Judgement]) -> None:
        """Those that took the picture to make. The record still says what the camera was told."""
        values = (value for id_, one in judgements.items() for value in (id_, one.model_dump_json()))
        self._run("refresh", "judgement", self._tag, *values)

    def rescore(self, scored: Mapping[str, tuple[Judgement, float]]) -> None:
        """Indexes those frames that are still there by a new judgement and keep score."""
        values: list[str | float] = []
        for id_, (judgement, keep_score) in scored.items():
            values += [id_, *self._scores(judgement, keep_score)]
        self._run("rescore", *values)

    def unjudged(self, most: int) -> list[str]:
        """Frames that were last judged before the learner changed, the longest ago first."""
        return _text(self._run("unjudged", self._learner_state, most))

    def count_unjudged(self) -> int:
        return self._run("count unjudged", self._learner_state)

    def classes(self, ids: Sequence[str]) -> dict[str, int]:
        """Of those that are judged as of now: the class that each is known as, or NO_CLASS."""
        reading, states = self._redis.pipeline(transaction=False), self._prefix + "judged"
        found = reading.zmscore(states, ids).zmscore(self._prefix + "class", ids).zmscore(states, ids).execute()
        rows = zip(ids, *found, strict=True)
        return {id_: int(value or 0) for id_, before, value, after in rows if before == after == self._learner_state}

    def by_time(self, source: str | None, after: Rank | None, newest_first: bool) -> Iterator[Rank]:
        return self._in_order(_time_index(source), after, backwards=newest_first)

    def by_novelty(self, after: Rank | None) -> Iterator[Rank]:
        """The most novel first, as last judged."""
        return self._in_order("novelty", after)

    def ids(self, source: str | None = None, latest: int = 0) -> list[str]:
        """Oldest first; all of them unless `latest` says how many."""
        return _text(self._redis.zrange(self._prefix + _time_index(source), -latest, -1))

    def id_batches(self, source: str | None = None) -> Iterator[list[str]]:
        """All of them, a few at a time. The caller may remove frames as it goes."""
        ranks = self.by_time(source, None, newest_first=False)
        while batch := [id_ for _, id_ in islice(ranks, LISTED_AT_ONCE)]:
            yield batch

    def arrival_times(self, ids: Sequence[str], source: str | None = None) -> dict[str, datetime]:
        """Of those frames that are there."""
        found: dict[str, datetime] = {}
        for start in range(0, len(ids), LISTED_AT_ONCE):
            some = ids[start : start + LISTED_AT_ONCE]
            times = zip(some, self._redis.zmscore(self._prefix + _time_index(source), some), strict=True)
            found |= {id_: datetime.fromtimestamp(time, UTC) for id_, time in times if time is not None}
        return found

    def missing(self, ids: Sequence[str], source: str | None = None) -> list[str]:
        present = self.arrival_times(ids, source)
        return [id_ for id_ in ids if id_ not in present]

    def outdated(self, most: int) -> list[str]:
        """Frames whose features come from another model version."""
        ranges = (("-inf", f"({self._tag}"), (f"({self._tag}", "+inf"))
        return [
            id_ for span in ranges for id_ in _text(self._redis.zrangebyscore(self._prefix + "tag", *span, 0, most))
        ][:most]

    def sample(self, most: int) -> list[str]:
        """The third most worth keeping, which holds the rare frames, and the rest at random."""
        best = _text(self._redis.zrevrange(self._prefix + "interest", 0, most // 3))
        others = self.at_random(most)
        random.shuffle(others)
        return list(dict.fromkeys(best + others))[:most]

    def at_random(self, most: int) -> list[str]:
        return _text(self._redis.zrandmember(self._prefix + "time", most))

    def read(self, part: Part, ids: Sequence[str]) -> dict[str, bytes]:
        """One part of those frames that are still there."""
        found = self._redis.hmget(self._prefix + part, ids) if ids else []
        return {id_: value for id_, value in zip(ids, found, strict=True) if value is not None}

    def records(self, ids: Sequence[str]) -> dict[str, Frame]:
        return {id_: Frame.model_validate_json(record) for id_, record in self.read("record", ids).items()}

    def features(self, ids: Sequence[str]) -> dict[str, bytes]:
        """Only those of the learner's current model version."""
        if not ids:
            return {}
        # A Redis that is full refuses a transaction even for reading, so the tags are read before and after.
        reading, tags = self._redis.pipeline(transaction=False), self._prefix + "tag"
        found = reading.zmscore(tags, ids).hmget(self._prefix + "features", ids).zmscore(tags, ids).execute()
        rows = zip(ids, *found, strict=True)
        return {id_: value for id_, before, value, after in rows if value is not None and before == after == self._tag}

    def _expired(self, most: int) -> list[str]:
        if self._max_age is None:
            return []
        cutoff = now().timestamp() - self._max_age
        return _text(self._redis.zrangebyscore(self._prefix + "time", "-inf", cutoff, 0, most))

    def _scores(self, judgement: Judgement, keep_score: float) -> list[float]:
        return [self._learner_state, keep_score, -(judgement.novelty or 0), judgement.class_id or NO_CLASS]

    def _in_order(self, index: str, after: Rank | None, backwards: bool = False) -> Iterator[Rank]:
        """Reads as it goes, each time from the last rank, so that frames which come and go move no other."""
        sign = -1 if backwards else 1
        while True:
            start = (sign * after[0], after[1]) if after else ()
            if not (reply := self._run("page", index, int(backwards), LISTED_AT_ONCE, *start)):
                return
            ranks = [(sign * float(score), id_.decode()) for id_, score in zip(reply[::2], reply[1::2], strict=True)]
            yield from ranks
            after = ranks[-1]

    def _run(self, operation: str, *values: str | float | bytes) -> Any:
        return _script(self._redis)(args=[operation, self._prefix, *values])


@lru_cache(maxsize=1)
def _script(redis: Any) -> Any:
    return redis.register_script(_SCRIPT)


def pool_and_quarantine(stores: Stores, learner: Learner) -> list[FrameStore]:
    return [FrameStore(stores, learner, "pool"), FrameStore(stores, learner, "quarantine")]


def frame_stores(stores: Stores, learner: Learner) -> list[FrameStore]:
    return [FrameStore(stores, learner, name) for name in FRAME_STORES]


def forget_learner(stores: Stores, learner_id: str) -> None:
    """Removes all that Redis holds of a deleted learner. Frames that were under way wait for the next sweep."""
    redis: Any = stores.redis
    prefixes = tuple(_store_prefix(learner_id, name) for name in FRAME_STORES)
    for prefix in prefixes:
        redis.eval(_SCRIPT, 0, "forget", prefix)
    for key in redis.scan_iter(redis_prefix(learner_id) + "*", count=1000):
        if not key.decode().startswith(prefixes):  # a frame store goes whole or not at all
            redis.unlink(key)


def _store_prefix(learner_id: str, name: FrameStoreName) -> str:
    return f"{redis_prefix(learner_id)}{name}:"


def _time_index(source: str | None) -> str:
    return f"latest:{source}" if source else "time"


def _region_name(source: str, region: str) -> str:
    return f"{source}\n{region}"  # no name holds a line break


def _text(values: list[bytes]) -> list[str]:
    return [value.decode() for value in values]
