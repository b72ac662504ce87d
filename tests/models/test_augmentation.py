"""Only changes that keep the label are used in training."""

import random
from itertools import islice

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from owlstream.models.encoder.engine import Engine
from owlstream.models.encoder.network import pretrained_encoder
from owlstream.models.training.augmentation import GENTLE_CROP, _mirror_twins, safe_augmentation
from owlstream.models.training.batches import STRONG_CROP, Augmentation, augmented_batches
from support.pictures import encode
from support.servers import SMALL


@pytest.fixture(scope="module")
def engine():
    return Engine(pretrained_encoder(**SMALL), torch.device("cpu"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    random.seed(0)


def scene(seed, level=110):
    rng = np.random.default_rng(seed)
    clutter = Image.fromarray(rng.integers(level - 25, level + 25, (6, 6, 3), dtype=np.uint8))
    return clutter.resize((64, 64), Image.Resampling.BICUBIC)


def filmed(image):
    noise = np.random.default_rng(random.getrandbits(32)).normal(0, 1, (64, 64, 3))
    return encode(Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8)), "PNG")


def sign(kind):
    image, x, y = scene(random.getrandbits(32)), random.randint(29, 35), random.randint(29, 35)
    if kind == "disc":
        ImageDraw.Draw(image).ellipse((x - 20, y - 20, x + 20, y + 20), fill="red")
    else:
        reach = 20 if kind == "right" else -20
        ImageDraw.Draw(image).polygon([(x - reach, y - 20), (x + reach, y), (x - reach, y + 20)], fill="white")
    return filmed(image)


def found(engine, pictures):
    """From a function for each class id."""
    images = [make() for make in pictures.values() for _ in range(16)]
    return safe_augmentation(engine, images, torch.tensor(list(pictures)).repeat_interleave(16))


@pytest.mark.slow
def test_classes_that_mirror_each_other_swap_and_the_others_stay(engine):
    augmentation = found(engine, {3: lambda: sign("left"), 5: lambda: sign("disc"), 9: lambda: sign("right")})
    assert augmentation.in_mirror == {3: 9, 5: 5, 9: 3} and augmentation.relights


def test_classes_that_nothing_tells_apart_are_not_mirrored(engine):
    assert found(engine, {0: lambda: sign("left"), 1: lambda: sign("left")}) == Augmentation(STRONG_CROP, True, {})


@pytest.mark.slow
def test_a_small_thing_in_a_corner_is_not_cropped_away(engine):
    ImageDraw.Draw(lit := scene(0)).rectangle((5, 5, 10, 10), fill="white")
    assert found(engine, {0: lambda: filmed(scene(0)), 1: lambda: filmed(lit)}).smallest_crop == GENTLE_CROP


@pytest.mark.slow
def test_the_light_is_left_alone_where_it_is_the_label(engine):
    assert not found(engine, {0: lambda: filmed(scene(0, 105)), 1: lambda: filmed(scene(0, 115))}).relights


def test_a_mirrored_view_carries_the_label_that_it_shows():
    left = np.zeros((8, 8, 3), np.uint8)
    left[:, :4] = 200
    images, augmentation = [encode(Image.fromarray(left), "PNG")] * 2, Augmentation(1, False, {4: 7, 7: 4})
    batches = islice(augmented_batches(images, torch.tensor([4, 2]), 8, 2, augmentation), 20)
    seen = {(int(label), int(view[0, 0, 0])) for batch in batches for view, label in zip(*batch, strict=True)}
    assert seen == {(4, 200), (7, 0), (2, 200)}


def test_among_many_classes_one_unproven_rival_does_not_forbid_the_mirror():
    unsided, sided, chance = torch.ones(30, 30), torch.ones(30, 30), torch.full((30, 30), 0.87)
    for pair, separations in {(0, 1): (0.75, 0.5), (2, 3): (0.1, 0.7), (4, 5): (0.1, 1), (6, 7): (0.1, 1)}.items():
        unsided[pair, pair[::-1]], sided[pair, pair[::-1]] = separations
    opposed = (torch.arange(30) < 6).expand(30, 30)
    twins = _mirror_twins(unsided, sided, opposed, chance)
    assert [twins.get(column) for column in range(9)] == [0, 1, None, None, 5, 4, None, None, 8]
