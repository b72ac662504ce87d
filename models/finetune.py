"""The continual train step: learn from the memory buffer while rehearsing synthetic images (BOWLL 3.4)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional

from .batches import Batch, endless_rows
from .encoder import Encoder, batch_norms
from .features import GATE_LAYERS
from .inversion import Synthetic
from .output_layer import OutputLayer

FROZEN_SHARE = 0.65
LEARNING_RATE = 5e-4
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
    device, synthetic = output.weight.device, lesson.synthetic.images
    encoder.eval()
    with torch.no_grad():
        before = [encoder(part.to(device) / 255) for part in synthetic.split(16) if len(part)]
    remembered, rehearsals = torch.cat(before) if before else None, endless_rows(len(synthetic), REHEARSAL_BATCH)
    learning = _last_layer(encoder) if last_layer_only else later_layers(encoder)
    for parameter in encoder.parameters():
        parameter.requires_grad_(any(parameter is chosen for chosen in learning))
    optimizer = torch.optim.AdamW([*learning, *output.parameters()], LEARNING_RATE, weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, total_steps=max(lesson.steps, 10), pct_start=0.2
    )

    for step, (pixels, labels) in enumerate(islice(lesson.real, lesson.steps), start=1):
        logits = output(encoder(pixels.to(device) / 255))
        loss = lesson.real_weight * functional.cross_entropy(
            logits, output.rows(labels), label_smoothing=LABEL_SMOOTHING
        )
        if remembered is not None:
            rows = next(rehearsals)
            drift = 1 - functional.cosine_similarity(encoder(synthetic[rows].to(device) / 255), remembered[rows])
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


def _last_layer(encoder: Encoder) -> list[nn.Parameter]:
    """PCOC's fine-tuning phase trains this alone."""
    return list([module for module in encoder.modules() if isinstance(module, nn.Linear | nn.Conv2d)][-1].parameters())
