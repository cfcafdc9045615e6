"""Three planes of a volume, side by side as one picture."""

from collections.abc import Sequence

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.geometry.resize import METHODS, DownsampleMethod
from cloudseg.geometry.solids import Mask3D

_WIDTH = 840
_GAP = 6


class ThreePlanes:
    """For each axis, the slice that has the most of a mask, or else the middle one. Each is drawn to scale."""

    def __init__(self, mask: Mask3D) -> None:
        grid = mask.grid
        self.places = [(each.argmax() + 0.5) / len(each) if mask.voxels else 0.5 for each in mask.profiles]
        depth, height, width = np.multiply(grid.shape, grid.steps)
        scale = min(_WIDTH / (2 * width + height), _WIDTH / 2 / max(depth, height))
        sides = (height, width), (depth, width), (depth, height)
        self.sizes = [(max(1, round(rows * scale)), max(1, round(columns * scale))) for rows, columns in sides]
        self.size = max(rows for rows, _ in self.sizes), sum(columns + _GAP for _, columns in self.sizes) - _GAP

    def image(self, voxels: np.ndarray, method: DownsampleMethod = METHODS["linear"]) -> np.ndarray:
        """(slices, rows, columns, channels) at any tier, as (H, W, channels)."""
        picture = np.zeros((*self.size, voxels.shape[3]), voxels.dtype)
        left = 0
        for axis, (place, (rows, columns)) in enumerate(zip(self.places, self.sizes)):
            plane = np.moveaxis(voxels, axis, 0)[int(place * voxels.shape[axis])][:: -1 if axis else 1]  # Heads go up.
            top = (self.size[0] - rows) // 2
            picture[top : top + rows, left : left + columns] = method.shrink(
                np.ascontiguousarray(plane), (rows, columns)
            )
            left += columns + _GAP
        return picture

    def masks(self, masks: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """Masks at any tier, as (classes, H, W). The background is left blank."""
        by_voxel = np.moveaxis(masks, 0, 3)
        flat = self.image(by_voxel, METHODS["nearest"]).transpose(2, 0, 1)
        return np.asarray(flat * (np.array(classes) != BACKGROUND)[:, None, None])
