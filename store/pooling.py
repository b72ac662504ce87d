"""Puts judged frames on their shelves, and keeps the shelves' features current."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..contract.frames import Frame, PoolOutcome
from ..media.decode import Picture
from ..models.auditing import is_sampled
from ..models.features import Features
from ..models.likeness import duplicates, thumbnail_rows
from .loading import Loaded
from .shelf import RECENT_FRAMES, Shelf, Shelved
from .stores import Stores


@dataclass(frozen=True)
class Arrival:
    frame: Frame
    picture: Picture
    features: Features

    def shelved(self, record: Frame, thumbnail: bytes) -> Shelved:
        return Shelved(record, self.picture.stored_copy(), self.features.to_bytes()[0], thumbnail)


def shelve(stores: Stores, loaded: Loaded, source: str, arrivals: Sequence[Arrival]) -> None:
    """Sets each frame's `pool` to what became of it."""
    for rejected in (False, True):
        if group := [arrival for arrival in arrivals if (arrival.frame.verdict == "rejected") == rejected]:
            _shelve(Shelf(stores, loaded.learner, "quarantine" if rejected else "pool"), loaded, source, group)
    share = loaded.learner.settings.audit_share if loaded.names else 0  # with no classes there is nothing to measure
    if sampled := [one.shelved(one.frame, b"") for one in arrivals if is_sampled(one.frame.id, share)]:
        Shelf(stores, loaded.learner, "audits").add(sampled)


def _shelve(shelf: Shelf, loaded: Loaded, source: str, arrivals: list[Arrival]) -> None:
    stored: PoolOutcome = "added" if shelf.name == "pool" else "quarantined"
    recent = current_features(shelf, loaded, shelf.ids(source, RECENT_FRAMES), embed_at_most=2)
    seen = shelf.read("thumbnail", list(recent))
    ids = [*seen, *(arrival.frame.id for arrival in arrivals)]
    thumbnails = [arrival.picture.thumbnail() for arrival in arrivals]
    features = Features.join(
        [loaded.unpack([recent[id_] for id_ in seen]), *(arrival.features for arrival in arrivals)]
    )
    repeats = duplicates(features.embedding, thumbnail_rows([*seen.values(), *thumbnails]), len(seen))

    new = []
    for arrival, thumbnail, repeat in zip(arrivals, thumbnails, repeats, strict=True):
        frame = arrival.frame
        if repeat is None or ids[repeat] == frame.id:
            new.append((frame, arrival.shelved(frame.model_copy(update={"pool": stored}), thumbnail)))
        else:
            frame.pool, frame.duplicate_of = "duplicate" if shelf.name == "pool" else "skipped", ids[repeat]
    if new:
        for (frame, _), kept in zip(new, shelf.add([item for _, item in new]), strict=True):
            frame.pool = stored if kept else "skipped"


def current_features(shelf: Shelf, loaded: Loaded, ids: Sequence[str], embed_at_most: int) -> dict[str, bytes]:
    """Features under the serving version, embedding the last few of those that upkeep has not reached yet."""
    found = shelf.features(ids)
    outdated = [id_ for id_ in ids if id_ not in found]
    if images := shelf.read("image", outdated[max(len(outdated) - embed_at_most, 0) :]):
        fresh = dict(zip(images, loaded.embed(list(images.values())), strict=True))
        shelf.refresh(fresh)
        found |= fresh
    return found
