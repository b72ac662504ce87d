"""What arrives at each timestep, and what a learner is tested on (A.7)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...contract.errors import InvalidInput
from ..data import Images, join
from .noise import NOISES, with_noise

CLASS_ORDER = ((2, 5), (0, 6), (1, 7), (3, 8), (4, 9))
ORIGINS = ("clean", *NOISES, "outlier")
# The paper spreads 10,000 outliers over four timesteps of 10,000 clean images.
OUTLIERS_PER_CLEAN_IMAGE = 0.25


@dataclass(frozen=True)
class Task:
    """One timestep's clean data."""

    train: Images
    test: Images


@dataclass(frozen=True)
class Contamination:
    noise: bool = False
    outliers: Images | None = None


CLEAN = Contamination()


@dataclass(frozen=True)
class Scenario:
    """Streams, pools and buffers are all rows of `train`."""

    train: Images
    origins: Tensor
    """[N]: places in ORIGINS."""
    streams: tuple[Tensor, ...]
    """For each timestep, rows in the order of arrival."""
    tests: tuple[Images, ...]


def split_by_class(train: Images, test: Images) -> list[Task]:
    if len(train.class_names) != 10 or len(test.labels.unique()) != 10:
        raise InvalidInput(
            f"Split CIFAR-10 needs ten classes in both splits. This data has {len(train.class_names)} to train on "
            f"and {len(test.labels.unique())} to test on."
        )
    return [Task(train.of_classes(pair), test.of_classes(pair)) for pair in CLASS_ORDER]


def scenario_of(tasks: Sequence[Task], contamination: Contamination, noisy_share: float, set_size: int) -> Scenario:
    """Timestep 0 stays clean: it stands for the model that was deployed."""
    parts: list[Images] = []
    origins: list[int] = []
    streams = []
    for timestep, task in enumerate(tasks):
        arriving = {"clean": task.train}
        if timestep and contamination.noise:
            arriving |= _noisy_copies(task.train, noisy_share)
        if timestep and contamination.outliers:
            arriving["outlier"] = _mislabelled(contamination.outliers[timestep - 1 :: len(tasks) - 1], task.train)
        sources = []
        for origin, images in arriving.items():
            sources.append(len(origins) + torch.randperm(len(images)))
            origins += [ORIGINS.index(origin)] * len(images)
            parts.append(images)
        streams.append(_interleaved(sources, set_size))
    return Scenario(join(parts), torch.tensor(origins), tuple(streams), tuple(task.test for task in tasks))


def _noisy_copies(clean: Images, share: float) -> dict[str, Images]:
    copies = {}
    for name, noise in NOISES.items():
        chosen = clean[torch.randperm(len(clean))[: round(share * len(clean))]]
        copies[name] = Images(with_noise(chosen.pixels, noise), chosen.labels, clean.class_names)
    return copies


def _mislabelled(outliers: Images, clean: Images) -> Images:
    """An outlier that is asked about gets one of the timestep's labels, so letting it in does harm."""
    pixels = outliers.pixels[: round(OUTLIERS_PER_CLEAN_IMAGE * len(clean))]
    return Images(pixels, clean.labels[torch.randint(len(clean), (len(pixels),))], clean.class_names)


def _interleaved(sources: Sequence[Tensor], set_size: int) -> Tensor:
    """Sets of one source each, in random order. The gate judges whole sets, and could not unmix one."""
    sets = [part for rows in sources for part in rows.split(set_size)]
    shuffled = [sets[place] for place in torch.randperm(len(sets)).tolist()]
    return torch.cat(sorted(shuffled, key=lambda part: len(part) < set_size))  # a short set would shift the rest
