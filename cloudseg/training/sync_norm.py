"""BatchNorm over the whole global batch. torch's own needs a GPU; the CPU gets the same arithmetic here."""

from typing import Any

import torch
import torch.distributed as dist
from timm.layers import SyncBatchNormAct, convert_sync_batchnorm
from torch import nn


class _Total(torch.autograd.Function):
    """A sum over ranks. So is its gradient."""

    @staticmethod
    def forward(context: Any, values: torch.Tensor) -> torch.Tensor:
        total = values.clone()
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> torch.Tensor:
        return _Total.forward(context, gradients[0].contiguous())


class HostSyncBatchNorm(nn.SyncBatchNorm):
    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if not self.training:
            return super().forward(features)
        values = features.double().transpose(0, 1).flatten(1)
        local = torch.stack([torch.ones_like(values[:, 0]) * values.shape[1], values.sum(1), values.square().sum(1)])
        count, total, squares = _Total.apply(local)
        mean = total / count
        variance = squares / count - mean.square()
        if self.running_mean is not None and self.running_var is not None:
            with torch.no_grad():
                self.running_mean.lerp_(mean.float(), self.momentum or 0.1)
                self.running_var.lerp_((variance * count / (count - 1)).float(), self.momentum or 0.1)
        gain = torch.rsqrt(variance + self.eps) * (self.weight if self.affine else 1)
        offset = (self.bias if self.affine else 0) - mean * gain
        shape = (-1, *[1] * (features.ndim - 2))
        return features * gain.to(features.dtype).view(shape) + offset.to(features.dtype).view(shape)


class HostSyncBatchNormAct(SyncBatchNormAct, HostSyncBatchNorm):
    pass


def synchronise(network: nn.Module, device: torch.device) -> None:
    """timm's converter keeps the activation that its own BatchNorm layers have inside; torch's would drop it."""
    convert_sync_batchnorm(network)
    for layer in network.modules() if device.type == "cpu" else ():
        if isinstance(layer, nn.SyncBatchNorm):
            layer.__class__ = HostSyncBatchNormAct if isinstance(layer, SyncBatchNormAct) else HostSyncBatchNorm
