"""Puts judged frames in the pool, the quarantine and the log, and keeps the stored frames' features current."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import redis
import torch
from cachetools import LRUCache
from torch import Tensor

from ..contract.frames import Frame
from ..media.images.decode import Picture, View, decode_stored
from ..media.images.local_change import Cells, grey_cells
from ..models.query.auditing import is_sampled
from ..models.query.retention import keep_score
from ..models.similarity import duplicates, thumbnail_cells
from ..store.redis.activity import Activity, Context
from ..store.redis.frame_store import FrameStore, StoredFrame
from ..store.stores import Stores
from .loading import Loaded
from .views import ViewWriter

CACHED_FINGERPRINTS = 16_384


class Content(NamedTuple):
    picture: Picture
    features: bytes
    view: View | None = None
    """For a region, the image that it was cut from. One write has at most one."""


class Arrival(NamedTuple):
    frame: Frame
    content: Content | None
    """None for an invalid file, which is only logged."""
    may_be_repeat: bool = False
    """It came with an idempotency key."""
    checksum: int | None = None
    """Of its file, to notice a stream that has frozen."""
    heatmap: list[list[float]] | None = None
    """For the answer alone. It is not stored."""


class _Fingerprint(NamedTuple):
    """What a duplicate is recognised by."""

    embedding: Tensor
    thumbnail: bytes


@dataclass
class _Recent:
    """Of one source, or of one of its regions."""

    ids: list[str] = field(default_factory=list)
    """Its latest frames in the store."""
    fingerprints: dict[str, _Fingerprint] = field(default_factory=dict)
    fine: dict[str, Cells] = field(default_factory=dict)
    """Of those that a later frame was much like."""
    last: dict[bytes, str] = field(default_factory=dict)
    """By its last frame's features, the stored frame that this became or repeated."""

    def repeated(self, content: Content) -> str | None:
        """An unchanged view brings the very same features, and needs no comparing."""
        return original if (original := self.last.get(content.features)) in self.ids else None

    def size(self) -> int:
        return 1 + len(self.fingerprints) + len(self.fine)


class PoolWriter:
    """Writes one batch at a time, so that two like frames which come together are still seen as one."""

    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self._lock = threading.Lock()
        self._redis_hangs = False
        self._recent = LRUCache[Hashable, _Recent](CACHED_FINGERPRINTS, _Recent.size)
        self._views = ViewWriter(stores)

    def write(self, loaded: Loaded, arrivals: Sequence[Arrival]) -> list[Frame]:
        """The frames, with `pool` saying what became of each. A failure of Redis is one such outcome."""
        with self._lock:
            try:
                if not self._redis_hangs:
                    return self._write(loaded, arrivals)
            except redis.TimeoutError:  # no other camera should wait to find that out
                self._redis_hangs = True
                threading.Thread(target=self._wait_for_redis, name="redis-probe", daemon=True).start()
            except redis.RedisError:
                pass
        return [frame.model_copy(update={"pool": "unavailable"} if content else {}) for frame, content, *_ in arrivals]

    def _wait_for_redis(self) -> None:
        """Any answer but silence ends it: a refused connection costs a camera nothing."""
        with suppress(redis.RedisError):
            while True:
                with suppress(redis.TimeoutError):
                    self._stores.redis.ping()
                    break
        self._redis_hangs = False

    def _write(self, loaded: Loaded, arrivals: Sequence[Arrival]) -> list[Frame]:
        activity = Activity(self._stores, loaded.learner.id)
        keyed = [arrival.frame.id for arrival in arrivals if arrival.may_be_repeat]
        repeats = activity.logged(keyed) if keyed else {}
        frames, new = [arrival.frame.model_copy() for arrival in arrivals], []
        for frame, arrival in zip(frames, arrivals, strict=True):
            if first := repeats.get(frame.id):  # it may have been answered since, and must not return to the pool
                frame.pool, frame.duplicate_of = first.pool, first.duplicate_of
            elif arrival.content:
                new.append((frame, arrival.content))

        transaction = self._stores.redis.pipeline()  # one for all, so that Redis syncs its disk once
        written = []
        for rejected in (False, True):
            if group := [(frame, content) for frame, content in new if (frame.verdict == "rejected") == rejected]:
                store = FrameStore(self._stores, loaded.learner, "quarantine" if rejected else "pool")
                items, turned_away = self._worth_writing(store, loaded, group)
                store.add(transaction, items, turned_away)
                written.append(items)
        if sampled := _audit_sample(loaded, new):
            FrameStore(self._stores, loaded.learner, "audits").add(transaction, sampled)
        checksums = {arrival.frame.id: arrival.checksum for arrival in arrivals}
        activity.log(transaction, frames, Context(loaded.sources, loaded.announced_classes, checksums))
        if new and (view := new[-1][1].view):
            self._views.write(transaction, loaded.learner, new[-1][0], view, [content.features for _, content in new])

        evicted = []
        for items, reply in zip(written, transaction.execute(), strict=False):
            evicted += [item.frame for item, kept in zip(items, reply, strict=True) if not kept]
        for frame in evicted:
            frame.pool = "skipped"
        if evicted:
            activity.amend(evicted)
        return frames

    def _worth_writing(
        self, store: FrameStore, loaded: Loaded, new: list[tuple[Frame, Content]]
    ) -> tuple[list[StoredFrame], int]:
        """Those that are no duplicates and that the store would keep, and how many more it would evict at once."""
        items = list[StoredFrame]()
        for source, state in store.source_states({frame.source for frame, _ in new}).items():
            by_region = defaultdict[str | None, list[tuple[Frame, Content]]](list)
            for frame, content in new:
                if frame.source == source:
                    by_region[frame.region].append((frame, content))
            latest = store.latest_of_regions(source, [name for name in by_region if name])

            to_compare = []
            for region, own in by_region.items():
                key = loaded.learner.id, loaded.learner.features_tag, store.name, source, region
                recent = self._recent.get(key) or _Recent()
                recent.ids = latest[region] if region else state.latest
                for frame, content in own:
                    if (original := recent.repeated(content)) and original != frame.id:
                        _mark_duplicate(store, frame, original)
                if changed := [(frame, content) for frame, content in own if not frame.duplicate_of]:
                    to_compare.append((key, recent, changed))
            _read_fingerprints(store, loaded, [recent for _, recent, _ in to_compare])
            for key, recent, own in to_compare:
                items += _distinct(store, loaded, own, recent, state.least_kept)
                self._recent[key] = recent
        return items, sum(not frame.duplicate_of for frame, _ in new) - len(items)


def _read_fingerprints(store: FrameStore, loaded: Loaded, recents: Sequence[_Recent]) -> None:
    """Only those that are not cached, so that each crosses the network once and not for every new frame."""
    missing = [id_ for recent in recents for id_ in recent.ids if id_ not in recent.fingerprints]
    features = current_features(store, loaded, missing, embed_at_most=2)
    thumbnails = store.read("thumbnail", list(features))
    read = {id_: _fingerprint(loaded, features[id_], thumbnail) for id_, thumbnail in thumbnails.items()}
    for recent in recents:
        known = ((id_, recent.fingerprints.get(id_) or read.get(id_)) for id_ in recent.ids)
        recent.fingerprints = {id_: fingerprint for id_, fingerprint in known if fingerprint}


def _fingerprint(loaded: Loaded, features: bytes, thumbnail: bytes) -> _Fingerprint:
    return _Fingerprint(loaded.engine.layout.embedding_in(features), thumbnail)


def _distinct(
    store: FrameStore, loaded: Loaded, own: list[tuple[Frame, Content]], recent: _Recent, least_kept: float
) -> list[StoredFrame]:
    """Of the frames of one source or region. The others are marked as duplicates, or left as `skipped`."""
    ids = [*recent.fingerprints, *(frame.id for frame, _ in own)]
    fingerprints = [_fingerprint(loaded, content.features, content.picture.thumbnail()) for _, content in own]
    embeddings, thumbnails = zip(*recent.fingerprints.values(), *fingerprints, strict=True)
    kept, size = len(recent.fingerprints), loaded.engine.input_size

    def fine(row: int) -> Cells | None:
        if (id_ := ids[row]) not in recent.fine:
            if row >= kept:
                recent.fine[id_] = grey_cells(own[row - kept][1].picture, size)
            elif image := store.read("image", [id_]).get(id_):
                recent.fine[id_] = grey_cells(decode_stored(image, size), size)
        return recent.fine.get(id_)

    originals = duplicates(torch.stack(embeddings), thumbnail_cells(thumbnails), kept, fine)

    items = []
    for (frame, content), fingerprint, original in zip(own, fingerprints, originals, strict=True):
        if original is not None and _is_flagged(frame):  # a faint defect must not be taken for a repeat of a good part
            first = own[original - kept][0] if original >= kept else store.records([ids[original]]).get(ids[original])
            original = original if first and _is_flagged(first) else None
        keep = keep_score(frame, frame.received_at)
        if original is not None and ids[original] != frame.id:
            _mark_duplicate(store, frame, ids[original])
        elif original is not None or keep >= least_kept:
            frame.pool = "added" if store.name == "pool" else "quarantined"
            recent.fingerprints[frame.id] = fingerprint
            items.append(_stored(frame, content, fingerprint.thumbnail, keep))
        recent.last = {content.features: frame.duplicate_of or frame.id}
    recent.fine = {id_: cells for id_, cells in recent.fine.items() if id_ in recent.fingerprints}
    return items


def _is_flagged(frame: Frame) -> bool:
    return (frame.anomaly_score or 0) > 1


def _mark_duplicate(store: FrameStore, frame: Frame, original: str) -> None:
    frame.pool, frame.duplicate_of = "duplicate" if store.name == "pool" else "skipped", original


def _audit_sample(loaded: Loaded, new: list[tuple[Frame, Content]]) -> list[StoredFrame]:
    """Kept by age alone, since a random sample must not lean to the puzzling frames."""
    share = loaded.learner.settings.audit_share if loaded.names else 0  # with no classes there is nothing to measure
    sampled = ((frame, content) for frame, content in new if is_sampled(frame.id, share))
    return [_stored(frame, content, b"", keep=frame.received_at.timestamp()) for frame, content in sampled]


def _stored(frame: Frame, content: Content, thumbnail: bytes, keep: float) -> StoredFrame:
    return StoredFrame(frame, content.picture.stored_copy(), content.features, thumbnail, keep)


def current_features(store: FrameStore, loaded: Loaded, ids: Sequence[str], embed_at_most: int) -> dict[str, bytes]:
    """Features under the serving version, embedding the last few of those that upkeep has not reached yet."""
    found = store.features(ids)
    outdated = [id_ for id_ in ids if id_ not in found]
    if images := store.read("image", outdated[max(len(outdated) - embed_at_most, 0) :]):
        fresh = dict(zip(images, loaded.embed(list(images.values())), strict=True))
        store.refresh(fresh)
        found |= fresh
    return found
