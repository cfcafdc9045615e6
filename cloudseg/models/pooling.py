"""Averaging maps down to a size, on any device."""

from collections.abc import Sequence

import torch
from torch.nn import functional as F


def averaged_to(maps: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    """`adaptive_avg_pool2d`, which Apple's GPUs can do only when the sizes divide evenly."""
    rows, columns = size
    if maps.device.type == "mps" and (maps.shape[2] % rows or maps.shape[3] % columns):
        return averaged_by_products(maps, size)
    return F.adaptive_avg_pool2d(maps, (rows, columns))


def averaged_by_products(maps: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    down, across = (F.adaptive_avg_pool1d(torch.eye(have), want).to(maps) for have, want in zip(maps.shape[2:], size))
    return down.T @ maps @ across
