"""What the 3-D networks share: strides and kernels that follow the spacing, and their layers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import nn

Triple = tuple[int, int, int]


class Level(NamedTuple):
    stride: Triple
    """From the level before it."""
    kernel: Triple


def levels_for(spacing: Sequence[float], count: int, halves_slices: bool = False) -> list[Level]:
    """The input's level and `count` coarser ones, by nnU-Net's rule.

    An axis whose voxels are twice as long as the shortest is neither halved nor convolved along, until the others have
    caught up. With `halves_slices`, H and W are halved at every level, as a 2-D encoder does.
    """
    steps = np.array(spacing, float)
    if steps.shape != (3,) or not (steps > 0).all():
        raise ValueError(f"model.args.spacing must be a voxel's three sides, as in [3,1,1]; got {spacing}")
    levels, stride = [], np.ones(3, int)
    for _ in range(count + 1):
        steps = steps * stride
        is_fine = (steps < 2 * steps.min()) | [False, halves_slices, halves_slices]
        levels.append(Level(tuple(stride.tolist()), tuple((1 + 2 * is_fine).tolist())))
        stride = 1 + is_fine
    return levels


def convolution(inputs: int, outputs: int, kernel: Triple = (1, 1, 1), stride: Triple = (1, 1, 1)) -> nn.Module:
    """A padded convolution, and BatchNorm."""
    depth, height, width = (each // 2 for each in kernel)
    layer = nn.Conv3d(inputs, outputs, kernel, stride, (depth, height, width), bias=False)
    return nn.Sequential(layer, nn.BatchNorm3d(outputs))
