"""Runs the encoder once for both the embedding and the batch-norm statistics."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..media.decode import Picture, decode_stored
from .encoder import Encoder, batch_norms, running_statistics
from .features import GATE_LAYERS, Features

BATCH_SIZE = 16
# Keeps the logarithm finite on a blank frame.
VARIANCE_FLOOR = 1e-4


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def stack_pixels(pictures: Iterable[Picture], size: int) -> Tensor:
    """-> uint8 [N, 3, size, size]."""
    return torch.from_numpy(np.stack([picture.pixels(size) for picture in pictures])).permute(0, 3, 1, 2)


@contextmanager
def watching(layers: Sequence[nn.BatchNorm2d], see: Callable[[nn.BatchNorm2d, Tensor], None]) -> Iterator[None]:
    """Shows each layer's input [B, C, H, W] to `see` during forward passes."""
    hooks = [layer.register_forward_pre_hook(lambda layer, inputs: see(layer, inputs[0])) for layer in layers]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()


class _SeenEnough(Exception):
    """Ends a pass whose remaining layers are not needed."""


class Engine:
    def __init__(self, encoder: Encoder, device: torch.device, batch_size: int = BATCH_SIZE) -> None:
        self.encoder, self.device, self._batch_size = encoder.to(device).eval(), device, batch_size
        self.input_size = encoder.spec.input_size
        self._layers = batch_norms(encoder)
        self._early = self._layers[:GATE_LAYERS]
        self._one_pass = threading.Lock()  # hooks belong to the network, not to a thread
        blank = torch.zeros(1, 3, self.input_size, self.input_size, dtype=torch.uint8)
        self.dimensions = self.measure(blank).embedding.shape[1]

    def measure(self, pixels: Tensor, all_layers: bool = False) -> Features:
        """pixels: uint8 [N, 3, S, S]."""
        return Features.join([self._measure(batch, all_layers) for batch in pixels.split(self._batch_size)])

    def measure_stored(self, images: Sequence[bytes], all_layers: bool = False) -> Features:
        batches = (self.pixels_of(images[start : start + BATCH_SIZE]) for start in range(0, len(images), BATCH_SIZE))
        return Features.join([Features.none(self.dimensions), *(self.measure(batch, all_layers) for batch in batches)])

    def pixels_of(self, images: Sequence[bytes]) -> Tensor:
        return stack_pixels(map(decode_stored, images), self.input_size)

    def spread(self, pixels: Tensor) -> Tensor:
        """`measure(pixels).spread`, without running the later layers."""
        return torch.cat([self._early_pass(batch) for batch in pixels.split(BATCH_SIZE)])

    def fingerprint(self, all_layers: bool) -> str:
        """Equal for two versions whose statistics mean the same, so that a gate can outlive a training."""
        digest = hashlib.sha256()
        for layer in self._layers if all_layers else self._early:
            for tensor in (*running_statistics(layer), *layer.parameters()):
                digest.update(tensor.detach().cpu().numpy().tobytes())
        return digest.hexdigest()

    def _measure(self, pixels: Tensor, all_layers: bool) -> Features:
        spreads: list[Tensor] = []
        powers: list[tuple[Tensor, Tensor, int]] = []
        with (
            self._one_pass,
            torch.no_grad(),
            watching(self._early, lambda layer, inputs: spreads.append(_spread(layer, inputs))),
            watching(self._layers if all_layers else [], lambda layer, inputs: powers.append(_powers(layer, inputs))),
        ):
            embedding = self.encoder(pixels.to(self.device) / 255).cpu()
        input_power = output_power = torch.full((len(pixels),), torch.nan)
        if powers:
            squares, outputs, elements = zip(*powers, strict=True)
            input_power = torch.stack(squares).sum(0).cpu() / sum(elements)
            output_power = torch.stack(outputs).mean(0).cpu()
        return Features.of(embedding, _side_by_side(spreads), input_power, output_power)

    def _early_pass(self, pixels: Tensor) -> Tensor:
        spreads: list[Tensor] = []

        def see(layer: nn.BatchNorm2d, inputs: Tensor) -> None:
            spreads.append(_spread(layer, inputs))
            if len(spreads) == len(self._early):
                raise _SeenEnough

        with self._one_pass, torch.no_grad(), watching(self._early, see), suppress(_SeenEnough):
            self.encoder(pixels.to(self.device) / 255)
        return _side_by_side(spreads)


def _side_by_side(spreads: list[Tensor]) -> Tensor:
    """A network with fewer than eight layers gets zeros for the rest."""
    return functional.pad(torch.stack(spreads, dim=1).cpu(), (0, GATE_LAYERS - len(spreads)))


def _spread(layer: nn.BatchNorm2d, inputs: Tensor) -> Tensor:
    # Padding makes the border differ even on a blank frame. Every second pixel says as much as all of them.
    inner = inputs[:, :, 1:-1:2, 1:-1:2] if min(inputs.shape[2:]) > 4 else inputs
    variance = (inner - inner.mean((2, 3), keepdim=True)).square_().mean((2, 3))
    return ((variance / (running_statistics(layer)[1] + layer.eps)).mean(1) + VARIANCE_FLOOR).log()


def _powers(layer: nn.BatchNorm2d, inputs: Tensor) -> tuple[Tensor, Tensor, int]:
    """The sum of z² [B], the mean square after the affine step [B], and the elements in one frame."""
    mean, variance = running_statistics(layer)
    centred = inputs - mean[:, None, None]
    z_mean = centred.mean((2, 3)) * (variance + layer.eps).rsqrt()
    z_square = centred.square_().mean((2, 3)) / (variance + layer.eps)
    scale, shift = (layer.weight, layer.bias) if layer.affine else (1.0, 0.0)
    output = scale**2 * z_square + 2 * scale * shift * z_mean + shift**2
    elements = inputs[0].numel()
    return z_square.mean(1) * elements, output.mean(1), elements
