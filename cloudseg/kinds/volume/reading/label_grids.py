"""Laying a label volume on its image's voxels."""

from dataclasses import replace

import numpy as np

from cloudseg.data.cases.catalog import MAX_CLASSES
from cloudseg.geometry.resize import show_size
from cloudseg.kinds.volume.formats.scan import loaded
from cloudseg.kinds.volume.formats.stored import StoredVolume
from cloudseg.system.errors import CloudsegError

_AS_THEY_ARE = "so they are laid on their images voxel by voxel. Look at `cloudseg inspect`"
_MOST_OUTSIDE = 0.02
"""The share of a label's voxels that may lie outside its image."""


def on_the_grid_of(image: StoredVolume, label: StoredVolume) -> tuple[np.ndarray, str | None]:
    """A label's values on its image's voxels, in the one orientation, and what had to be done for that."""
    values, label = _whole_numbers(label), replace(label, thick_goal=image.thick_goal)
    if label.lies_on(image):
        if (image.affine is None) != (label.affine is None):
            return image.turn.applied(values), f"or else their images have no affine, {_AS_THEY_ARE}"
        return label.turn.applied(values), None
    shapes = f"it is {show_size(label.shape[::-1])}, and {image.place} is {show_size(image.shape[::-1])}"
    if image.affine is None or label.affine is None:
        raise CloudsegError(f"{label.place}: {shapes}; their headers do not say how one lies on the other")
    if label.shape == image.shape and np.array_equal(np.abs(label.affine), np.eye(4)[:, [2, 1, 0, 3]]):
        return image.turn.applied(values), f"have a blank affine, {_AS_THEY_ARE}"
    to_label = np.linalg.solve(label.affine, image.turned_affine)
    drawn = np.nonzero(values[:: max(1, len(values) // 50)])
    inside = np.linalg.solve(to_label, [drawn[0] * max(1, len(values) // 50), *drawn[1:], np.ones(len(drawn[0]))])[:3].T
    outside = ((inside < -1) | (inside > image.turned_shape)).any(axis=1)
    if outside.sum() > _MOST_OUTSIDE * len(inside):
        raise CloudsegError(
            f"{label.place}: by their headers, {outside.mean():.0%} of its labelled voxels lie outside its image "
            f"({shapes}); give it the image's affine, or its right image"
        )
    from scipy.ndimage import affine_transform

    values = affine_transform(values, to_label, output_shape=image.turned_shape, order=0, mode="grid-constant")
    return values, "lie on other grids than their images, so they are resampled as their headers say"


def _whole_numbers(label: StoredVolume) -> np.ndarray:
    if label.channels > 1:
        raise CloudsegError(
            f"{label.place}: it has {label.channels} channels; save one volume with a value for each class"
        )
    values = loaded(label)[..., 0]
    if values.dtype.kind in "bf":
        with np.errstate(invalid="ignore"):
            whole = np.rint(values).astype(np.int32)
        if not np.abs(values - whole).max() < 0.01:  # NIfTI's scaling leaves a little noise.
            raise CloudsegError(f"{label.place}: it has fractions or NaN; resample labels with the nearest neighbour")
        values = whole
    if len(np.unique(values[len(values) // 2])) > MAX_CLASSES:
        raise CloudsegError(f"{label.place}: it has over {MAX_CLASSES} values, so it seems to be an image and no label")
    return values
