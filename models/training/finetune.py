"""The continual train step: learn from the memory buffer while rehearsing synthetic images (BOWLL 3.4)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..encoder.features import GATE_LAYERS
from ..encoder.hooks import feeding_convolutions
from ..encoder.network import Encoder, batch_norms
from ..encoder.out_of_memory import AdaptiveBatch
from .batches import STRONG_CROP, Augmentation, Batch, endless_rows
from .folding import folded, is_depthwise, mixed_precision
from .inversion import Synthetic
from .output_layer import OutputLayer

FROZEN_SHARE = 0.4
# Adam moves every weight by about its rate, so a network with small weights needs a small rate.
LEARNING_RATE, RATE_OVER_WEIGHT = 7e-4, 1 / 120
# A network without batch norm, such as a transformer, learns in its last third alone, and more slowly.
FROZEN_SHARE_WITHOUT_BATCH_NORM, SLOWER_WITHOUT_BATCH_NORM = 2 / 3, 4
LABEL_SMOOTHING = 0.1
REAL_TO_REHEARSED = 8
VIEW_SHARE, SMALLEST_VIEW = 0.8, 64


class Diverged(Exception):
    """The loss stopped being a number."""


@dataclass(frozen=True)
class TrainingPlan:
    real: Iterator[Batch]
    synthetic: Synthetic
    steps: int
    real_weight: float = 1.0
    synthetic_weight: float = 1.0
    report: Callable[[float], None] = lambda done: None


def view_size(input_size: int, augmentation: Augmentation) -> int:
    """At this size a crop's subject is about as large as in a whole frame."""
    if augmentation.smallest_crop > STRONG_CROP:
        return input_size
    return max(round(VIEW_SHARE * input_size / 16) * 16, min(input_size, SMALLEST_VIEW))


def finetune(encoder: Encoder, output: OutputLayer, plan: TrainingPlan, last_layer_only: bool = False) -> None:
    """The default step, in place. Only the later layers learn, and batch-norm statistics stay as they are.

    So the gate survives, and inversion can still reach what the backbone knew. On synthetic images the network is
    held to its own earlier embeddings, which carry more than a label does.
    """
    device, batches = output.weight.device, iter(plan.real)
    first = next(batches)
    synthetic = functional.interpolate(plan.synthetic.images.float(), first[0].shape[2:], mode="bilinear")
    learning = _last_layer(encoder) if last_layer_only else _worth_training(encoder)
    encoder.eval().requires_grad_(False)
    for parameter in learning:
        parameter.requires_grad_()
    network = folded(encoder)

    def embed(pixels: Tensor) -> Tensor:
        with mixed_precision(device):
            return network(pixels.to(device) / 255).float()

    rehearsed_at_once = max(len(first[0]) // REAL_TO_REHEARSED, 1)
    micro_batch, nothing = AdaptiveBatch(len(first[0]) + rehearsed_at_once), output.weight.detach()[:0]
    with torch.no_grad():
        targets = micro_batch.fitted(
            lambda at_once: torch.cat([embed(part) for part in synthetic.split(at_once)]) if len(synthetic) else nothing
        )
    rehearsals = endless_rows(len(synthetic), rehearsed_at_once)
    rate = _learning_rate(encoder, learning)
    optimizer = torch.optim.AdamW([*learning, *output.parameters()], rate, weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=max(plan.steps, 10), pct_start=0.2)

    def backward(pixels: Tensor, labels: Tensor, rows: Tensor, at_once: int) -> None:
        """No layer looks across the batch, so its gradient is the sum of its micro-batches'."""
        optimizer.zero_grad()
        for places in torch.arange(len(pixels) + len(rows)).split(at_once):
            own, chosen = places[places < len(pixels)], rows[places[places >= len(pixels)] - len(pixels)]
            real, rehearsed = embed(torch.cat([pixels[own], synthetic[chosen]])).split([len(own), len(chosen)])
            loss = functional.cross_entropy(
                output(real), output.rows(labels[own]), reduction="sum", label_smoothing=LABEL_SMOOTHING
            )
            change = (1 - functional.cosine_similarity(rehearsed, targets[chosen])).sum()
            _backward(plan.real_weight * loss / len(pixels) + plan.synthetic_weight * change / max(len(rows), 1))

    for step, (pixels, labels) in enumerate(islice(chain([first], batches), plan.steps), start=1):
        micro_batch.fitted(partial(backward, pixels, labels, next(rehearsals)))
        _step(optimizer, clip=5.0)
        schedule.step()
        plan.report(step / plan.steps)


def bowll_train_step(
    encoder: Encoder, output: OutputLayer, plan: TrainingPlan, optimizer: torch.optim.Optimizer
) -> None:
    """The paper's step, in place: λ1 CE(real) + λ2 CE(synthetic), as separate passes through the whole network."""
    synthetic, device = plan.synthetic, output.weight.device
    encoder.train().requires_grad_()

    def backward(real: Batch, rows: Tensor, at_once: int) -> None:
        optimizer.zero_grad()
        terms = (plan.real_weight, *real), (plan.synthetic_weight, synthetic.images[rows], synthetic.labels[rows])
        for weight, pixels, labels in terms:
            for part in (slice(start, start + at_once) for start in range(0, len(labels), at_once)):
                with mixed_precision(device, is_folded=False):
                    embeddings = encoder(pixels[part].to(device) / 255).float()
                loss = functional.cross_entropy(output(embeddings), output.rows(labels[part]), reduction="sum")
                _backward(weight * loss / len(labels))

    for step, real in enumerate(islice(plan.real, plan.steps), start=1):
        if step == 1:
            micro_batch, rehearsals = AdaptiveBatch(len(real[0])), endless_rows(len(synthetic.labels), len(real[0]))
        micro_batch.fitted(partial(backward, real, next(rehearsals)))
        _step(optimizer)
        plan.report(step / plan.steps)
    encoder.eval()


def descend(optimizer: torch.optim.Optimizer, loss: Tensor, clip: float | None = None) -> None:
    optimizer.zero_grad()
    _backward(loss)
    _step(optimizer, clip)


def _backward(loss: Tensor) -> None:
    if not loss.isfinite():
        raise Diverged
    loss.backward()


def _step(optimizer: torch.optim.Optimizer, clip: float | None = None) -> None:
    if clip:
        nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], clip)
    optimizer.step()


def later_layers(encoder: Encoder) -> list[nn.Parameter]:
    modules = list(encoder.modules())
    if norms := batch_norms(encoder):
        frozen = min(max(round(FROZEN_SHARE * len(norms)), GATE_LAYERS), len(norms) - 1)
        first = modules.index(norms[frozen - 1]) + 1 if frozen else 0
    else:
        layers = [module for module in modules if isinstance(module, nn.Linear | nn.Conv2d)]
        first = modules.index(layers[int(FROZEN_SHARE_WITHOUT_BATCH_NORM * len(layers))])
    return [parameter for module in modules[first:] for parameter in module.parameters(recurse=False)]


@torch.no_grad()
def _learning_rate(encoder: Encoder, learning: list[nn.Parameter]) -> float:
    typical = torch.stack([weight.square().mean().sqrt() for weight in learning if weight.dim() > 1]).median()
    rate = min(RATE_OVER_WEIGHT * float(typical), LEARNING_RATE)
    return rate if batch_norms(encoder) else rate / SLOWER_WITHOUT_BATCH_NORM


def _worth_training(encoder: Encoder) -> list[nn.Parameter]:
    """Depthwise filters and their scales are few, and their gradients are the slowest of all."""
    pairs = [(norm, layer) for norm, layer in feeding_convolutions(encoder).items() if is_depthwise(layer)]
    fixed = {module.weight for pair in pairs for module in pair}
    return [parameter for parameter in later_layers(encoder) if parameter not in fixed]


def _last_layer(encoder: Encoder) -> list[nn.Parameter]:
    """PCOC's fine-tuning phase trains this alone."""
    return list([module for module in encoder.modules() if isinstance(module, nn.Linear | nn.Conv2d)][-1].parameters())
