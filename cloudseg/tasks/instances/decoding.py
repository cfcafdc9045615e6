"""Growing objects from their cores. An ONNX pack's program has this file, so it imports no other."""

import numpy as np

GROWN_OVER = 76
"""Objects grow where their class's map is over this, which is 0.3. They are cut at a threshold afterwards."""


def grow(cores: np.ndarray, level: int, mask: np.ndarray) -> np.ndarray:
    """Number the objects in a mask, by a watershed from where the uint8 map `cores` is over `level`.

    A part of the mask that has no core is one object.
    """
    from skimage.segmentation import watershed  # It takes half a second to import.

    seeds = _connected_parts((cores > level) & mask)
    labels = watershed(~cores, seeds, mask=mask) if seeds.any() else seeds
    bare = mask & (labels == 0)
    return np.where(bare, _connected_parts(bare) + seeds.max(), labels).astype(np.int32)


def confidences_of(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """By number: an object's mean in a uint8 map, less the share of it that an error of half a pixel would cost."""
    inside = labels > 0
    areas = np.maximum(np.bincount(labels[inside], minlength=1), 1)
    means = np.bincount(labels[inside], probabilities[inside], minlength=1) / areas / 255
    return np.asarray(means * (1 - 0.5 / areas ** (1 / labels.ndim)))


def _connected_parts(mask: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    return np.asarray(ndimage.label(mask)[0])
