"""Generated pictures."""

import io

import numpy as np
from PIL import Image

from owlstream.media.conveyor import Conveyor
from owlstream.media.faults import to_image


def encode(image, format="JPEG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def shots(kind, count, seed=0, fault=None):
    camera = Conveyor(seed)
    return [camera.shot(kind, fault).data for _ in range(count)]


def black():
    return encode(Image.new("RGB", (256, 256)))


SIDES = ("top", "bottom")


def lit_from(side, count, seed=0):
    """Random blotches, brighter at the top or the bottom. A pretrained network sees the blotches, and must train
    to see the light, which no crop or mirroring changes."""
    rng = np.random.default_rng([seed, SIDES.index(side)])
    slope = np.linspace(-20, 20, 64)[:, None, None] * (1 if side == "top" else -1)
    blotches = (
        to_image(rng.normal(128, 50, (8, 8, 3))).resize((64, 64), Image.Resampling.BICUBIC) for _ in range(count)
    )
    return [encode(to_image(np.asarray(image) - slope), "PNG") for image in blotches]


def checkerboard():
    return encode(to_image(255.0 * (np.indices((64, 64, 3))[:2] // 2).sum(0) % 510), "PNG")
