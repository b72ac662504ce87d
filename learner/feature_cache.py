"""Keeps a view that has not changed from going through the network again."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache

from ..contract.frames import Judgement
from ..media.images.change import Scene
from ..media.images.decode import Picture
from ..models.encoder.features import Features
from ..store.settings import MIB
from ..store.sql.learners import Learner
from .loading import Loaded

CACHED_BYTES = 128 * MIB
LEAST_COMPARED = 256
"""Pixels a side. Reduced further, thin things such as railings average to the colour of what is behind them."""


@dataclass
class Measured:
    """One picture's features, which the frames that repeat it share."""

    features: Features
    packed: bytes
    judged: tuple[Learner, Judgement] | None = None
    """The last verdict. It holds only while the learner is as it was, so a new label counts for a still scene too."""

    def judgement_by(self, learner: Learner) -> Judgement | None:
        judged = self.judged
        return judged[1] if judged and judged[0] == learner else None


class _Seen(NamedTuple):
    """What the network last saw. Each frame is compared with this, so that a slow change adds up."""

    scene: Scene
    measured: Measured

    def size(self) -> int:
        features, image = self.measured.features, self.scene.image
        patches = 0 if features.patches is None else features.patches.nbytes
        return 4 * image.width * image.height + features.rows.nbytes + len(self.measured.packed) + patches


class FeatureCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen = LRUCache[Hashable, _Seen](CACHED_BYTES, _Seen.size)

    def measure(self, loaded: Loaded, pictures: Sequence[Picture], places: Sequence[Hashable]) -> list[Measured]:
        """A place is a source, or one of its regions."""
        if loaded.learner.settings.task == "inspect":  # a defect can be as faint as noise
            return _measure(loaded, pictures)
        network = loaded.learner.id, loaded.learner.model_version, loaded.reads_all_layers, loaded.reads_patches
        with self._lock:
            kept = {place: seen for place in places if (seen := self._seen.get((network, place)))}
        scenes = {place: seen.scene for place, seen in kept.items()}

        changed, shown = dict[Scene, Picture](), list[Scene]()
        for picture, place in zip(pictures, places, strict=True):
            scene = _as_seen(picture, loaded.engine.input_size)
            if place not in scenes or scenes[place].differs_from(scene):
                scenes[place], changed[scene] = scene, picture
            shown.append(scenes[place])

        found = dict(zip(changed, _measure(loaded, list(changed.values())), strict=True))
        with self._lock:
            self._seen.update({(network, at): _Seen(one, found[one]) for at, one in scenes.items() if one in found})
        found.update(kept.values())
        return [found[scene] for scene in shown]


def _measure(loaded: Loaded, pictures: Sequence[Picture]) -> list[Measured]:
    if not pictures:
        return []
    features = loaded.measure(pictures)
    # Each a copy, where a slice would keep the whole batch.
    return [Measured(features[[row]], packed) for row, packed in enumerate(features.to_bytes())]


def _as_seen(picture: Picture, input_size: int) -> Scene:
    """With no less detail than the network gets."""
    across, down = (max(side // max(input_size, LEAST_COMPARED), 1) for side in picture.cut.size)
    return Scene(picture.cut.reduce((across, down)))
