"""Objects' cores, which keep touching objects apart, and the watershed that grows cores back into objects."""

import cv2
import numpy as np

from cloudseg.geometry.objects import Objects, components

_RIM_SHARE = 0.3
_WIDEST_RIM = 4


def draw_cores(objects: Objects, out: np.ndarray) -> None:
    """Set each object, less its rim, to 1 in an (H, W) mask. The rim is 1 to 4 pixels wide, by the object's size."""
    for pixels in objects.each:
        rows, columns = np.divmod(pixels, out.shape[1])
        # The image's own border is no rim, so the box has a margin only inside the image.
        top, left = max(rows.min() - 1, 0), max(columns.min() - 1, 0)
        box = out[top : rows.max() + 2, left : columns.max() + 2]
        inside = np.zeros_like(box)
        inside[rows - top, columns - left] = 1
        depth = cv2.distanceTransform(inside, cv2.DIST_L2, 3)
        deepest = depth.max()
        box[(depth > np.clip(_RIM_SHARE * deepest, 1, _WIDEST_RIM)) | (depth == deepest)] = 1


def grow(cores: np.ndarray, level: int, mask: np.ndarray) -> np.ndarray:
    """Number the objects in a mask, by a watershed from where the uint8 map `cores` is over `level`.

    A part of the mask that has no core is one object.
    """
    from skimage.segmentation import watershed  # It takes half a second to import.

    seeds = components((cores > level) & mask)
    labels = watershed(~cores, seeds, mask=mask) if seeds.any() else seeds
    bare = mask & (labels == 0)
    return np.where(bare, components(bare) + seeds.max(), labels).astype(np.int32)
