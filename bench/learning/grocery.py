"""Our side of the table, on a data set of fine-grained photos."""

import time

import torch
from torch import Tensor

from ..bowll.measures import backward_transfer
from ..offline import OfflineLearner, Seen
from ..runs import Report, Values
from .photos import Photos, calibration_error, novelty_auroc, percent, shuffled

LABEL_COUNTS = (40, 80, 160, 240, 320, 400)
REPORTED = (160, 400)
QUERIES_A_ROUND = 20
GROUPS = 5
WRONG_SHARE = 0.1


def taught(photos: Photos, seen: Seen, rows: Tensor, labels: Tensor | None = None) -> OfflineLearner:
    learner = OfflineLearner(seen)
    learner.answer(rows, photos.labels[rows] if labels is None else labels)
    return learner


def closed_set(photos: Photos, learner: OfflineLearner) -> Values:
    named, confidence, _ = learner.classify(photos.test)
    right = named == photos.labels[photos.test]
    return {"accuracy": percent(right), "calibration_error": calibration_error(confidence, right)}


def open_set(photos: Photos, learner: OfflineLearner) -> Values:
    odds = learner.classify(photos.test)[2]
    unseen = ~torch.isin(photos.labels[photos.test], learner.answers.labels)
    novel = odds > learner.judge.calibration.scales.novelty_cut
    return {"auroc": novelty_auroc(odds, unseen), "known": percent(novel[~unseen]), "unseen": percent(novel[unseen])}


def one_training(learner: OfflineLearner, report: Report) -> Values:
    """A version that is declined does not serve, as in the service."""
    started = time.process_time()
    candidate, comparison = learner.train(report)
    minutes = (time.process_time() - started) / 60
    if comparison.better:
        learner.switch(candidate)
    return {"core_minutes": minutes, "promoted": 100 * comparison.better}


def with_wrong_labels(photos: Photos) -> Tensor:
    """The training split's labels, a tenth of them moved to another class at random."""
    labels, classes = photos.labels[photos.train], len(photos.class_names)
    wrong = torch.randperm(len(labels)) < WRONG_SHARE * len(labels)
    return torch.where(wrong, (labels + torch.randint(1, classes, labels.shape)) % classes, labels)


def queried(photos: Photos, seen: Seen, report: Report) -> Values:
    """The whole training split is the pool."""
    learner, curve = OfflineLearner(seen), []
    learner.post(shuffled(photos.train))
    for count in LABEL_COUNTS:
        while len(learner.answers) < count and len(asked := learner.ask(QUERIES_A_ROUND)):
            learner.answer(asked, photos.labels[asked])
        curve.append(photos.accuracy(learner, photos.test))
        report(count / LABEL_COUNTS[-1])
    return label_curve(curve)


def label_curve(accuracies: list[float]) -> Values:
    return {"curve": accuracies} | dict(zip(map(str, LABEL_COUNTS), accuracies, strict=True))


def in_groups(photos: Photos, seen: Seen, report: Report) -> Values:
    learner, table, promoted = OfflineLearner(seen), [], 0
    groups = torch.randperm(len(photos.class_names)).tensor_split(GROUPS)
    for arrived, class_ids in enumerate(groups, start=1):
        rows = photos.of_classes(photos.train, class_ids)
        learner.answer(rows, photos.labels[rows])
        promoted += learner.train_and_promote()
        table.append([photos.accuracy(learner, photos.of_classes(photos.test, group)) for group in groups[:arrived]])
        report(arrived / GROUPS)
    accuracy = photos.accuracy(learner, photos.test)
    return {"accuracy": accuracy, "backward_transfer": backward_transfer(table), "promotions": promoted}
