"""`loss.scribbles`: which unlabelled pixels are taken for background."""

import torch
from torch.nn import functional as F

_FADING = 0.03
"""A scribble's weight falls by this factor with each doubling of its distance."""
_CLEARLY = 0.9


def nearest_to_background(background: torch.Tensor, foreground: torch.Tensor) -> torch.Tensor:
    """Booleans: the pixels whose nearest scribble is clearly one of the background.

    People draw the background's scribbles near the objects, so nothing else tells a network what lies far from them.
    Both maps are (B, 1, *size). Each slice stands alone, and one without a scribble gets nothing.
    """
    size = background.shape[-2:]
    pyramid = [torch.stack([background, foreground], -3).view(-1, 2, *size)]
    while max(pyramid[-1].shape[2:]) > 1 or len(pyramid) < 2:
        pyramid.append(F.avg_pool2d(pyramid[-1], 2, ceil_mode=True))
    weights = pyramid[-1]
    for finer in pyramid[-2:0:-1]:
        farther = F.interpolate(weights, finer.shape[2:], mode="bilinear")
        weights = F.avg_pool2d(F.pad(finer, (1, 1, 1, 1)), 3, 1) + _FADING * farther
    share = weights[:, :1] / weights.sum(1, keepdim=True).clamp_min(1e-30)
    return F.interpolate(share, size, mode="bilinear").view(background.shape) > _CLEARLY
