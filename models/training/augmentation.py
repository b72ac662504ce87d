"""Finds out from the examples which changes to a picture keep its label.

A mirror turns a left arrow into a right one, a crop can leave out the gate, and a change of light can be the label. So
each change is tried on a sample, and a ridge classifier shows how well each pair of classes can then be told apart.
"""

from collections.abc import Callable, Sequence
from statistics import NormalDist

import torch
from torch import Tensor
from torch.nn import functional

from ..encoder.engine import Engine
from ..head.class_sums import class_sums
from .batches import STRONG_CROP, Augmentation, views_of

GENTLE_CROP = 0.8
SAMPLE, LEAST_A_CLASS, MOST_A_CLASS = 200, 4, 16
MOST_DRAWS = 3
"""Crops of each picture. One says little, so a small sample gets several."""
RIDGE = 0.5
BEYOND_CHANCE = 2
"""In standard errors."""
# A change harms a class if it leaves less than this share of its separation from another, at this significance.
LEAST_KEPT, SIGNIFICANCE = 2 / 3, 0.05
UNPROVEN_SHARE = 0.1
OPPOSED = -0.5
"""The cosine below which what a mirror does to one class undoes what it does to another."""
HARMED_SHARE = 0.2
"""Of the classes. Beyond this, the change is not used."""


def sample_size(classes: int) -> int:
    """How many pictures `safe_augmentation` needs, spread evenly over the classes."""
    return classes * min(max(SAMPLE // classes, LEAST_A_CLASS), MOST_A_CLASS)


def safe_augmentation(
    engine: Engine, images: Sequence[bytes], labels: Tensor, report: Callable[[float], None] = lambda done: None
) -> Augmentation:
    """images are stored pictures, with class ids labels [N]."""
    class_ids, columns, counts = labels.unique(return_inverse=True, return_counts=True)
    own, other = counts[:, None], counts[None]
    error = ((own + other + 1) / (3 * own * other)).sqrt()  # of a separation, as in the Mann-Whitney test
    draws = min(max(SAMPLE // (2 * len(images)), 1), MOST_DRAWS)
    changes = [Augmentation(1, relights=False), Augmentation(1, relights=True)]
    changes += [Augmentation(STRONG_CROP, relights=False)] * draws
    parts = []
    for start in range(0, len(images), 16):
        report(start / len(images))
        views = [views_of(images[start : start + 16], engine.input_size, change) for change in changes]
        parts.append(torch.stack([engine.measure(pixels).with_details for pixels in (views[0].flip(3), *views)]))
    mirrored, plain, relit, *cropped = torch.cat(parts, dim=1)

    def points(rows: Tensor) -> Tensor:
        return _weighed_alike(rows.split([engine.layout.dimensions, *engine.layout.details], dim=1))

    def separation(rows: Tensor) -> Tensor:
        return _separation(_left_out_scores(points(rows), columns), columns)

    before, least = separation(plain), NormalDist().inv_cdf(1 - SIGNIFICANCE / max(len(class_ids) - 1, 1))

    def harms(*drawn: Tensor) -> bool:
        after = torch.stack([separation(rows) for rows in drawn]).mean(0)
        lost = (before - after > least * error / len(drawn) ** 0.5) & (after < LEAST_KEPT * before)
        return bool(lost.any(1).float().mean() > HARMED_SHARE)

    sides = functional.normalize(class_sums(points(plain - mirrored), columns).sums)
    opposed = sides @ sides.T < OPPOSED
    twins = _mirror_twins(separation(plain + mirrored), separation(plain - mirrored), opposed, BEYOND_CHANCE * error)
    return Augmentation(
        GENTLE_CROP if harms(*cropped) else STRONG_CROP,
        not harms(relit),
        {int(class_ids[column]): int(class_ids[twin]) for column, twin in twins.items()},
    )


def _mirror_twins(unsided: Tensor, sided: Tensor, opposed: Tensor, chance: Tensor) -> dict[int, int]:
    """What each class becomes in a mirror, where that is shown. All four are [K, K].

    `unsided` is the separation by what a picture shares with its mirror image, and `sided` by what it does not. A
    class stays itself if the first tells it from every other, about as well as the second does. Two swap if nothing
    but the second tells them apart, and it is `opposed` in the two.
    """
    columns = torch.arange(len(sided))
    unsided = unsided.masked_fill(columns[:, None] == columns, torch.inf)
    # Among many rivals, each seen in a few pictures, some fall short of proof by bad luck alone.
    unproven = (unsided <= chance).sum(1) > UNPROVEN_SHARE * (len(sided) - 1)
    stays = ~unproven & ((unsided > chance / 2) & (sided - unsided <= chance / 2)).all(1)
    evidence, twins = ((sided - unsided).clamp(min=0) * ((sided > chance) & (unsided <= chance) & opposed)).max(1)
    swaps = (evidence > chance[columns, twins] / 2) & (twins[twins] == columns)
    return {int(column): int(twins[column] if swaps[column] else column) for column in columns[stays | swaps]}


def _weighed_alike(groups: Sequence[Tensor]) -> Tensor:
    """Groups of features [N, any] -> centred unit rows."""
    parts = []
    for group in groups:
        spread = group.std(0, correction=0)
        parts.append(functional.normalize((group - group.mean(0)) / (spread + spread.mean()).clamp(min=1e-12)))
    return torch.cat(parts, dim=1) / len(groups) ** 0.5


def _left_out_scores(points: Tensor, columns: Tensor) -> Tensor:
    """[N, K]: each row's, from a ridge regression fitted without it."""
    kernel = 1 + points @ points.T
    inverse, targets = torch.linalg.inv(kernel + RIDGE * torch.eye(len(kernel))), functional.one_hot(columns).float()
    return targets - inverse @ targets / inverse.diagonal()[:, None]


def _separation(scores: Tensor, columns: Tensor) -> Tensor:
    """[K, K]: 2 AUROC - 1 for each pair of classes, so 0 by chance and 1 when they are always told apart."""
    members = functional.one_hot(columns).float()
    members /= members.sum(0)
    # lead[i, j]: how far row i's own class is ahead of row j's.
    lead = scores.gather(1, columns[:, None]) - scores[:, columns]
    return members.T @ (lead + lead.T).sign() @ members
