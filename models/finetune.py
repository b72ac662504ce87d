"""The continual train step: learn from the memory buffer while rehearsing synthetic images (BOWLL 3.4)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import torch
from torch import Tensor, nn
from torch.nn import functional

from .batches import Batch, endless_rows
from .encoder import Encoder, batch_norms
from .features import GATE_LAYERS
from .folding import folded, mixed_precision
from .inversion import Synthetic
from .output_layer import OutputLayer

FROZEN_SHARE = 0.4
LEARNING_RATE = 7e-4
LABEL_SMOOTHING = 0.1
REHEARSAL_BATCH = 4


class Diverged(Exception):
    """The loss stopped being a number."""


@dataclass(frozen=True)
class Lesson:
    real: Iterator[Batch]
    synthetic: Synthetic
    steps: int
    real_weight: float = 1.0
    synthetic_weight: float = 1.0
    report: Callable[[float], None] = lambda done: None


def finetune(encoder: Encoder, output: OutputLayer, lesson: Lesson, last_layer_only: bool = False) -> None:
    """The default step, in place. Only the later layers learn, and batch-norm statistics stay as they are.

    So the gate survives, and inversion can still reach what the backbone knew. On synthetic images the network is
    held to its own earlier embeddings, which carry more than a label does.
    """
    device, batches = output.weight.device, iter(lesson.real)
    first = next(batches)
    synthetic = functional.interpolate(lesson.synthetic.images.float(), first[0].shape[2:], mode="bilinear")
    learning = _last_layer(encoder) if last_layer_only else _worth_training(encoder)
    encoder.eval().requires_grad_(False)
    for parameter in learning:
        parameter.requires_grad_()
    network = folded(encoder)

    def embed(pixels: Tensor) -> Tensor:
        with mixed_precision(device):
            return network(pixels.to(device) / 255).float()

    with torch.no_grad():
        remembered = torch.cat([embed(part) for part in synthetic.split(16)]) if len(synthetic) else None
    rehearsals = endless_rows(len(synthetic), REHEARSAL_BATCH)
    optimizer = torch.optim.AdamW([*learning, *output.parameters()], LEARNING_RATE, weight_decay=0.01, foreach=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, total_steps=max(lesson.steps, 10), pct_start=0.2
    )

    for step, (pixels, labels) in enumerate(islice(chain([first], batches), lesson.steps), start=1):
        rows = next(rehearsals)
        real, rehearsed = embed(torch.cat([pixels, synthetic[rows]])).split([len(pixels), len(rows)])
        mistakes = functional.cross_entropy(output(real), output.rows(labels), label_smoothing=LABEL_SMOOTHING)
        loss = lesson.real_weight * mistakes
        if remembered is not None:
            drift = 1 - functional.cosine_similarity(rehearsed, remembered[rows])
            loss = loss + lesson.synthetic_weight * drift.mean()
        descend(optimizer, loss, clip=5.0)
        schedule.step()
        lesson.report(step / lesson.steps)


def bowll_train_step(encoder: Encoder, output: OutputLayer, lesson: Lesson, optimizer: torch.optim.Optimizer) -> None:
    """The paper's step, in place: λ1 CE(real) + λ2 CE(synthetic), as separate passes through the whole network."""
    synthetic, rehearsals = lesson.synthetic, None
    encoder.train().requires_grad_()

    def cross_entropy(pixels: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(output(encoder(pixels.to(output.weight.device) / 255)), output.rows(labels))

    for step, (pixels, labels) in enumerate(islice(lesson.real, lesson.steps), start=1):
        loss = lesson.real_weight * cross_entropy(pixels, labels)
        if len(synthetic.labels):
            rehearsals = rehearsals or endless_rows(len(synthetic.labels), len(labels))
            rows = next(rehearsals)
            loss = loss + lesson.synthetic_weight * cross_entropy(synthetic.images[rows], synthetic.labels[rows])
        descend(optimizer, loss)
        lesson.report(step / lesson.steps)
    encoder.eval()


def descend(optimizer: torch.optim.Optimizer, loss: Tensor, clip: float | None = None) -> None:
    if not loss.isfinite():
        raise Diverged
    optimizer.zero_grad()
    loss.backward()
    if clip:
        nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], clip)
    optimizer.step()


def later_layers(encoder: Encoder) -> list[nn.Parameter]:
    norms, modules = batch_norms(encoder), list(encoder.modules())
    frozen = min(max(round(FROZEN_SHARE * len(norms)), GATE_LAYERS), len(norms) - 1)
    first = modules.index(norms[frozen - 1]) + 1 if frozen else 0
    return [parameter for module in modules[first:] for parameter in module.parameters(recurse=False)]


def _worth_training(encoder: Encoder) -> list[nn.Parameter]:
    """Depthwise filters hold a fiftieth of the weights, and their gradients take a fifth of the time."""
    return [parameter for parameter in later_layers(encoder) if parameter.dim() < 4 or parameter.shape[1] > 1]


def _last_layer(encoder: Encoder) -> list[nn.Parameter]:
    """PCOC's fine-tuning phase trains this alone."""
    return list([module for module in encoder.modules() if isinstance(module, nn.Linear | nn.Conv2d)][-1].parameters())
