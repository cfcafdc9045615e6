"""BatchNorm over the whole global batch. torch's own needs a GPU; the CPU gets the same arithmetic here."""

from types import MethodType
from typing import Any

import torch
import torch.distributed as dist
from timm.layers import BatchNormAct2d, convert_sync_batchnorm
from torch import nn


def synchronise(network: nn.Module, device: torch.device) -> None:
    """Make every BatchNorm layer take its statistics over all ranks."""
    if device.type == "cuda":
        convert_sync_batchnorm(network)  # torch's converter would drop the activation inside timm's layers.
        return
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.forward = MethodType(_forward_on_cpu, layer)  # type: ignore[method-assign]


class _Total(torch.autograd.Function):
    """A differentiable sum over all ranks."""

    @staticmethod
    def forward(context: Any, values: torch.Tensor) -> torch.Tensor:
        total = values.clone()
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> torch.Tensor:
        return _Total.forward(context, gradients[0].contiguous())


def _forward_on_cpu(layer: Any, features: torch.Tensor) -> torch.Tensor:
    if not layer.training:
        return type(layer).forward(layer, features)
    values = features.double().transpose(0, 1).flatten(1)
    counts = torch.full_like(values[:, 0], values.shape[1])
    count, total, squares = _Total.apply(torch.stack([counts, values.sum(1), values.square().sum(1)]))
    mean = total / count
    variance = squares / count - mean.square()
    if layer.track_running_stats:
        with torch.no_grad():
            layer.num_batches_tracked += 1
            momentum = layer.momentum or 1 / layer.num_batches_tracked.item()
            layer.running_mean.lerp_(mean.float(), momentum)
            layer.running_var.lerp_((variance * count / (count - 1)).float(), momentum)
    gain = torch.rsqrt(variance + layer.eps) * (layer.weight if layer.affine else 1)
    offset = (layer.bias if layer.affine else 0) - mean * gain
    shape = (-1, *[1] * (features.ndim - 2))
    result = features * gain.to(features.dtype).view(shape) + offset.to(features.dtype).view(shape)
    return layer.act(layer.drop(result)) if isinstance(layer, BatchNormAct2d) else result
