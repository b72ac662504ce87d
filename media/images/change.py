"""Whether a fixed view has changed by more than a sensor's noise, told from its pixels alone.

Unlike `local_change.py`, it forgives no shake, blur or change of light, since each of those can change an answer.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from PIL import Image, ImageChops

# Out of 255. Noise averages out over a square, in proportion to its side. Flicker and compression leave a floor.
PIXEL_NOISE, FLOOR = 24, 3
DIM = 48
"""In a picture that spans fewer levels, such as one taken at night, a real change is as much fainter."""
SPOT_CHECKS = 16
_NO_DIFFERENCE = 128


class Scene:
    """An RGB picture that later ones are compared with."""

    def __init__(self, image: Image.Image) -> None:
        self.image = image
        self._spots = image.resize((SPOT_CHECKS, SPOT_CHECKS), Image.Resampling.NEAREST)

    def differs_from(self, later: "Scene") -> bool:
        """A strong change counts in one pixel, and a faint one over a few."""
        if self.image.size != later.image.size:
            return True
        if _largest(_difference(self._spots, later._spots)) > FLOOR + PIXEL_NOISE:  # a quick way to the same answer
            return True
        means = _over_squares(_difference(self.image, later.image))
        return any(_largest(each) > self._contrast * (FLOOR + PIXEL_NOISE / side) for side, each in means)

    @cached_property
    def _contrast(self) -> float:
        return min(float(np.ptp(np.asarray(self.image))) / DIM, 1)


def _difference(before: Image.Image, after: Image.Image) -> Image.Image:
    return ImageChops.subtract(after, before, offset=_NO_DIFFERENCE)


def _over_squares(difference: Image.Image) -> Iterator[tuple[int, Image.Image]]:
    """Its means over squares of each side."""
    yield 1, difference
    # Quicker than resizing. A last row that filled no square would be too noisy, so it is left out.
    width, height = (length - length % 3 or length for length in difference.size)
    means = difference.reduce(3, (0, 0, width, height))
    yield 3, means
    for side in (9, 27):
        means = means.resize((max(means.width // 3, 1), max(means.height // 3, 1)), Image.Resampling.BOX)
        yield side, means


def _largest(difference: Image.Image) -> int:
    levels = np.frombuffer(difference.tobytes(), np.uint8)
    return max(int(levels.max()) - _NO_DIFFERENCE, _NO_DIFFERENCE - int(levels.min()))
