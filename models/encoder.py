"""The network that turns a picture into an embedding, with the preprocessing that its weights expect."""

from dataclasses import dataclass

import timm
import torch
from torch import Tensor, nn

from ..contract.errors import InvalidInput
from .networks import NETWORKS


@dataclass(frozen=True)
class EncoderSpec:
    backbone: str
    input_size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]


class Encoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, spec: EncoderSpec, network: nn.Module) -> None:
        super().__init__()
        self.spec, self.network = spec, network
        self.register_buffer("mean", torch.tensor(spec.mean).view(1, -1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(spec.std).view(1, -1, 1, 1), persistent=False)
        if not batch_norms(network):
            raise InvalidInput(
                f"The backbone {spec.backbone!r} has no batch norm, which the gate and DeepInversion read. "
                "Choose one that has, such as mobilenetv3_large_100.ra_in1k or resnet18.a1_in1k."
            )
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        """[B, 3, S, S] from 0 to 1 -> [B, D]."""
        return self.network(((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last))


def batch_norms(network: nn.Module) -> list[nn.BatchNorm2d]:
    """From input to output. Subclasses count: timm folds its activations into one."""
    return [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d) and layer.track_running_stats]


def running_statistics(layer: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """Mean [C] and variance [C]."""
    assert layer.running_mean is not None and layer.running_var is not None
    return layer.running_mean, layer.running_var


def untrained_network(backbone: str) -> nn.Module:
    """The architecture alone, without its classifier."""
    if backbone in NETWORKS:
        return NETWORKS[backbone]()
    if not timm.is_model(backbone):
        raise InvalidInput(f"{backbone!r} is not a timm model. Give a name such as mobilenetv3_large_100.ra_in1k.")
    return timm.create_model(backbone, num_classes=0)


def pretrained_encoder(backbone: str, input_size: int | None = None) -> Encoder:
    """Downloads the weights unless they are cached. Never falls back to random ones."""
    try:
        with torch.device("meta"):  # refuses an unsuitable backbone before any download
            _with_preprocessing(backbone, untrained_network(backbone), input_size)
        network = timm.create_model(backbone, pretrained=True, num_classes=0)
    except InvalidInput:
        raise
    except Exception as error:  # the hub's client and timm share no base error
        raise InvalidInput(
            f"The weights of {backbone!r} could not be loaded ({str(error).strip().splitlines()[0]}). Check the name "
            "and the connection to huggingface.co, or copy a Hugging Face cache that holds them and set HF_HOME."
        ) from error
    return _with_preprocessing(backbone, network, input_size)


def _with_preprocessing(backbone: str, network: nn.Module, input_size: int | None) -> Encoder:
    config = timm.data.resolve_model_data_config(network)
    spec = EncoderSpec(backbone, input_size or config["input_size"][-1], tuple(config["mean"]), tuple(config["std"]))
    return Encoder(spec, network)
