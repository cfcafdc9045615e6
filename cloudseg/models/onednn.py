"""A guard against two faults of oneDNN's convolutions in bf16 on a CPU. Those layers run in fp32 instead.

A 3-D convolution gives wrong values on fewer slices than its kernel has. A 2-D one that is both grouped and dilated
gives its weights a gradient with stray memory in it. Both kinds are cheap layers, so the guard costs little.
"""

from functools import partial
from typing import Any

import torch
from torch import nn


def guard_convolutions(model: nn.Module) -> None:
    for layer in model.modules():
        is_dilated_and_grouped = isinstance(layer, nn.Conv2d) and layer.groups > 1 and max(layer.dilation) > 1
        if is_dilated_and_grouped or isinstance(layer, nn.Conv3d):
            layer.forward = partial(_guarded, layer)


def _guarded(layer: Any, maps: torch.Tensor, *others: Any, **options: Any) -> Any:
    forward = partial(type(layer).forward, layer)
    if torch.is_autocast_enabled("cpu") and (
        maps.shape[-3] < layer.kernel_size[0] if isinstance(layer, nn.Conv3d) else torch.is_grad_enabled()
    ):
        with torch.autocast("cpu", enabled=False):
            return forward(maps.float(), *others, **options)
    return forward(maps, *others, **options)
