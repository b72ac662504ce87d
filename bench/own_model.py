"""Starting from a user's model: it knows half of the classes, and only the other half is ever labelled.

The model goes through the reader of uploads, and the learner is the service's judge and training without its stores.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from ..contract.errors import InvalidInput
from ..contract.settings import LearnerSettings
from ..contract.trainings import STAGES
from ..media.datasets import read_dataset
from ..models.answers import Answers
from ..models.batches import augmented_batches
from ..models.calibration import calibrate
from ..models.checkpoint import read_checkpoint
from ..models.encoder import Encoder, pretrained_encoder
from ..models.engine import Engine
from ..models.evaluate import auroc
from ..models.features import Features
from ..models.finetune import later_layers
from ..models.from_dataset import BATCH_SIZE, Pictures, Plan, make_checkpoint
from ..models.judge import Judge
from ..models.likeness import assign_groups, is_held_out
from ..models.model import Model
from ..models.output_layer import OutputLayer
from ..models.presets import Rules
from ..models.pretrain import pretrain
from ..models.train import Task, train
from .report import Column, markdown_table, write_report
from .runs import Report, Values, run_grid, seed_everything, write_whole

KINDS = ("Checkpoint", "Plain classifier")
COLUMNS = (
    Column("old", "Old"),
    Column("new", "New"),
    Column("all", "All"),
    Column("kept", "Old, % of alone"),
    Column("old_known", "Old answered `known`"),
    Column("novelty_auroc", "Novelty AUROC"),
)


@dataclass(frozen=True)
class Setup:
    backbone: str
    input_size: int
    plan: Plan
    """Of the user's own training."""
    settings: LearnerSettings


@dataclass(frozen=True)
class Start:
    """A learner that has the user's model, before any label."""

    model: Model
    old: Tensor
    """The ids of the model's classes."""
    test: Features
    alone: float
    """The model's own accuracy, choosing among its classes only."""
    examples: Answers
    """Those that will be labelled."""


def run_experiment(data: Path, setup: Setup, seeds: Sequence[int], folder: Path, device: torch.device) -> str:
    """Writes the report into the folder, and returns its Markdown. A seed chooses the half, too."""
    experiment = _Experiment(data, setup, folder, device)
    no_inversion = setup.settings.model_copy(update={"inversion_images": 0})
    stages: dict[str, Callable[..., Values]] = {
        "alone": experiment.alone,
        "uploaded": experiment.uploaded,
        "labelled": experiment.labelled,
        "trained": partial(experiment.trained, setup.settings),
        "trained without inversion": partial(experiment.trained, no_inversion),
    }
    cells = {f"{kind}, {name}": partial(stage, kind) for kind in KINDS for name, stage in stages.items()}
    sizes = {"images": len(experiment.train.images), "classes": len(experiment.train.class_names)}
    settings = asdict(setup) | sizes | {"settings": setup.settings.model_dump(exclude_defaults=True)}
    results = run_grid(folder, settings, cells, seeds, device)
    return write_report(folder, "own-model", settings, results, [markdown_table(results, COLUMNS, "Start, stage")])


class _Experiment:
    def __init__(self, data: Path, setup: Setup, folder: Path, device: torch.device) -> None:
        self.train, self.test = Pictures.of(read_dataset(data)), Pictures.of(read_dataset(data, "test"))
        if self.train.class_names != self.test.class_names or len(self.train.class_names) < 4:
            raise InvalidInput(f"{data} needs the same classes, at least four, in its train and test splits.")
        self._setup, self._folder, self._device = setup, folder, device
        self._starts: dict[tuple[str, int], Start] = {}

    def alone(self, kind: str, seed: int, report: Report) -> Values:
        return {"old": self._start(kind, seed, report).alone}

    def uploaded(self, kind: str, seed: int, report: Report) -> Values:
        start = self._start(kind, seed, report)
        judge, old = _judge(start.model, _nothing(start.test), 0), torch.isin(self.test.labels, start.old)
        odds = judge.classify(start.test.embedding)[1]
        return {**self._scores(start, judge, start.test), "novelty_auroc": 100 * auroc(odds[old], odds[~old])}

    def labelled(self, kind: str, seed: int, report: Report) -> Values:
        start = self._start(kind, seed, report)
        return self._scores(start, _judge(start.model, start.examples, 0), start.test)

    def trained(self, settings: LearnerSettings, kind: str, seed: int, report: Report) -> Values:
        start = self._start(kind, seed, report)

        def tell(stage: str, done: float) -> None:
            report(sum(list(STAGES.values())[: list(STAGES).index(stage)]) + done * STAGES[stage])

        def read(ids: Sequence[int]) -> dict[int, bytes]:
            return {id_: self.train.images[id_] for id_ in ids}

        seed_everything(seed)
        candidate, comparison = train(Task(start.model, start.examples, 0, read, Rules(), settings, self._device, tell))
        if candidate is None:
            raise InvalidInput(comparison.reason)
        test = Engine(candidate.model.encoder, self._device).measure_stored(self.test.images)
        return self._scores(start, _judge(candidate.model, candidate.examples, 1), test)

    def _scores(self, start: Start, judge: Judge, test: Features) -> Values:
        probabilities, odds = judge.classify(test.embedding)
        right = 100.0 * (judge.scorer.head.class_ids[probabilities.argmax(1)] == self.test.labels)
        known, old = 100.0 * (odds <= judge.calibration.scales.novelty_cut), torch.isin(self.test.labels, start.old)
        scores = {"old": right[old].mean(), "new": right[~old].mean(), "all": right.mean()}
        scores |= {"kept": 100 * scores["old"] / start.alone, "old_known": known[old].mean()}
        return {name: float(score) for name, score in scores.items()}

    def _start(self, kind: str, seed: int, report: Report) -> Start:
        if (kind, seed) not in self._starts:
            classes = len(self.train.class_names)
            old = (
                torch.randperm(classes, generator=torch.Generator().manual_seed(seed))[: (classes + 1) // 2]
                .sort()
                .values
            )
            model = self._upload(kind, seed, old, report)
            engine = Engine(model.encoder, self._device)
            test, is_old = engine.measure_stored(self.test.images), torch.isin(self.test.labels, old)
            if model.output:
                scores = model.output(test.embedding[is_old])
            else:
                scores = _judge(model, _nothing(test), 0).classify(test.embedding[is_old])[0]
            alone = 100 * float((old[scores.argmax(1)] == self.test.labels[is_old]).float().mean())
            self._starts = {(kind, seed): Start(model, old, test, alone, self._examples(engine, old))}
        return self._starts[kind, seed]

    def _upload(self, kind: str, seed: int, old: Tensor, report: Report) -> Model:
        setup, file = self._setup, self._folder / "weights" / f"{kind}, seed {seed}.safetensors"
        names = [self.train.class_names[class_id] for class_id in old.tolist()]
        encoder = pretrained_encoder(setup.backbone, setup.input_size).to(self._device)
        if not file.exists():
            rows = torch.isin(self.train.labels, old).nonzero()[:, 0]
            images, labels = [self.train.images[row] for row in rows], torch.searchsorted(old, self.train.labels[rows])
            make = _checkpoint_file if kind == "Checkpoint" else _classifier_file
            write_whole(file, make(encoder, Pictures(images, labels, names), setup.plan, report))
        return read_checkpoint(file.read_bytes(), asdict(encoder.spec) | {"classes": names}).for_learner(old.tolist())

    def _examples(self, engine: Engine, old: Tensor) -> Answers:
        ids = (~torch.isin(self.train.labels, old)).nonzero()[:, 0].tolist()
        features = engine.measure_stored([self.train.images[id_] for id_ in ids])
        groups = assign_groups(features.embedding, list(map(str, ids)), _nothing(features))
        rows = [
            (id_, int(self.train.labels[id_]), group, is_held_out(group), 1)
            for id_, group in zip(ids, groups, strict=True)
        ]
        return Answers.of(features, rows)


def _checkpoint_file(encoder: Encoder, pictures: Pictures, plan: Plan, report: Report) -> bytes:
    return make_checkpoint(encoder, pictures, plan, lambda stage, done: report(done)).to_bytes()


def _classifier_file(encoder: Encoder, pictures: Pictures, plan: Plan, report: Report) -> bytes:
    """A new linear layer and cross-entropy, saved as a bare state dict."""
    layer = OutputLayer.empty(encoder.blank_embedding().shape[1]).grown(pictures.labels).to(encoder.mean.device)
    batches = augmented_batches(pictures.images, pictures.labels, encoder.spec.input_size, BATCH_SIZE)
    pretrain(encoder, layer, batches, later_layers(encoder), plan.schedule(pictures, report))
    tensors = encoder.network.state_dict() | {"classifier.weight": layer.weight, "classifier.bias": layer.bias}
    return safetensors.torch.save({key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()})


def _nothing(like: Features) -> Answers:
    return Answers.of(like[:0], [])


def _judge(model: Model, examples: Answers, trained_through: int) -> Judge:
    no_pool = examples.features.embedding[:0]
    return Judge.of(calibrate(examples, no_pool, "default", trained_through, None, model.given), examples)
