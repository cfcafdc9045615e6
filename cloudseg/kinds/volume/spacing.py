"""What to do with a volume whose voxels are far from those of the training volumes."""

import numpy as np

from cloudseg.data.inspection.profile import SPACING_RANGE, ImageProfile, Oddity
from cloudseg.geometry.grid import Grid
from cloudseg.geometry.resize import Tier, show_size

_FAR = 2.5


def odd_grid(profile: ImageProfile, grid: Grid, tier: Tier) -> list[Oddity]:
    """Unless the tier is a spacing, other voxels mean that things may reach the model at another scale."""
    if not profile.voxel:
        return []
    usual = f"the training volumes' usual {show_size(profile.voxel)} mm"
    if not grid.spacing:
        return [Oddity("spacing", f"has no known spacing, so it is not resampled to {usual}.")] if tier.spacing else []
    if tier.spacing or np.abs(np.log(np.divide(grid.spacing, profile.voxel))).max() < np.log(_FAR):
        return []
    return [Oddity("spacing", f"has voxels of {show_size(grid.spacing)} mm, and is not resampled to {usual}.")]


def tier_for(profile: ImageProfile, grid: Grid, tier: Tier) -> Tier:
    """A tier that keeps each volume's grid would show far other voxels at another scale, so those are resampled."""
    if tier.spacing or tier.size or not (profile.voxel and grid.spacing):
        return tier
    off = np.abs(np.log(np.divide(grid.spacing, profile.voxel)))
    if not np.log(_FAR) <= off.max() <= np.log(SPACING_RANGE):
        return tier
    voxel = tuple(each / 1000 / (tier.scale or 1) for each in profile.voxel)
    return Tier(None, tier.downsample, spacing=voxel[-1], voxel=voxel)
