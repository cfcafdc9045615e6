"""Averaging maps down to a size, on any device and in an exported graph."""

from collections.abc import Sequence

import torch
from torch.nn import functional as F


def averaged_to(maps: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    """`adaptive_avg_pool2d`, which ONNX and Apple's GPUs can do only when the sizes divide evenly."""
    if len(size) == 3:
        return F.adaptive_avg_pool3d(maps, (size[0], size[1], size[2]))
    rows, columns = size
    if torch.onnx.is_in_onnx_export() or (maps.is_mps and (maps.shape[2] % rows or maps.shape[3] % columns)):
        return averaged_by_products(maps, size)
    return F.adaptive_avg_pool2d(maps, (rows, columns))


def averaged_by_products(maps: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    down, across = (_shares(have, want, maps) for have, want in zip(maps.shape[2:], size))
    return down @ maps @ across.T


def _shares(have: int, want: int, like: torch.Tensor) -> torch.Tensor:
    """(want, have): each cell is the mean of the positions that it overlaps."""
    cells = torch.arange(want, device=like.device)[:, None]
    positions = torch.arange(have, device=like.device)
    overlaps = (((positions + 1) * want > cells * have) & (positions * want < (cells + 1) * have)).to(like.dtype)
    return overlaps / overlaps.sum(1, keepdim=True)
