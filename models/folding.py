"""Makes a pass through a network with frozen batch-norm statistics about 2.5 times cheaper, for training."""

import copy

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn
from torch.nn import functional

from .encoder import Encoder, running_statistics
from .layers import feeding_convolutions


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware computes in it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def folded(encoder: Encoder) -> Encoder:
    """The same function of the same parameters, with each batch-norm layer folded into its convolution's weights."""
    twin = copy.deepcopy(encoder, {id(tensor): tensor for tensor in (*encoder.parameters(), *encoder.buffers())})
    names = {layer: name for name, layer in twin.named_modules()}
    for norm, convolution in feeding_convolutions(twin).items():
        if type(norm) in (nn.BatchNorm2d, BatchNormAct2d) and norm.affine:
            twin.set_submodule(names[convolution], _Folded(convolution, norm))
            twin.set_submodule(names[norm], norm.act if isinstance(norm, BatchNormAct2d) else nn.Identity())
    # In a few architectures a shortcut reads the convolution too.
    agrees = functional.cosine_similarity(twin.blank_embedding(), encoder.blank_embedding()) > 0.9999
    return twin if agrees else encoder


class _Folded(nn.Module):
    def __init__(self, convolution: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.convolution, self.norm = convolution, norm

    def forward(self, inputs: Tensor) -> Tensor:
        layer, (mean, variance) = self.convolution, running_statistics(self.norm)
        scale = self.norm.weight * (variance + self.norm.eps).rsqrt()
        weight = layer.weight * scale[:, None, None, None]
        bias = self.norm.bias + scale * (-mean if layer.bias is None else layer.bias - mean)
        geometry = layer.stride, layer.padding, layer.dilation, layer.groups
        if inputs.is_cpu and inputs.requires_grad and layer.groups > 1 and layer.kernel_size[0] > 3:
            with torch.autocast("cpu", enabled=False):  # their gradients take many times longer in bfloat16
                return functional.conv2d(inputs.float(), weight, bias, *geometry).to(inputs.dtype)
        return functional.conv2d(inputs, weight, bias, *geometry)
