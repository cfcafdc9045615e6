"""Laying a label volume on its image's voxels."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from cloudseg.config.questions import offering
from cloudseg.data.cases.catalog import MAX_CLASSES
from cloudseg.geometry.resize import show_size
from cloudseg.kinds.volume.formats.scan import loaded
from cloudseg.kinds.volume.formats.stored import StoredVolume
from cloudseg.system.errors import CloudsegError

_AS_THEY_ARE = "so they are laid on their images voxel by voxel. Look at `cloudseg inspect`"
_MOST_OUTSIDE = 0.02
"""The share of a label's voxels that may lie outside its image."""


def on_the_grid_of(
    image: StoredVolume, label: StoredVolume, trusts_voxels: bool = False
) -> tuple[np.ndarray, str | None]:
    """A label's values on its image's voxels, in the one orientation, and what had to be done for that.

    The last axis is for layers: only a file that names its segments may have several.
    """
    values, label = _whole_numbers(label), replace(label, thick_goal=image.thick_goal)
    has_its_shape = label.shape == image.shape
    shares_a_form = any(np.allclose(ours, theirs, atol=1e-3) for ours, theirs in product(label.forms, image.forms))
    if has_its_shape and (trusts_voxels or shares_a_form):  # Registration often rewrites just one of the two.
        return image.turn.applied(values), None
    if label.lies_on(image):
        if (image.affine is None) != (label.affine is None):
            return image.turn.applied(values), f"or else their images have no affine, {_AS_THEY_ARE}"
        return label.turn.applied(values), None
    shapes = f"it is {show_size(label.shape[::-1])}, and {image.place} is {show_size(image.shape[::-1])}"
    if image.affine is None or label.affine is None:
        raise CloudsegError(f"{label.place}: {shapes}; their headers do not say how one lies on the other")
    if has_its_shape and _is_blank(label, image):
        return image.turn.applied(values), f"have a blank affine, {_AS_THEY_ARE}"
    to_label = np.linalg.solve(label.affine, image.turned_affine)
    drawn = np.nonzero(values[:: max(1, len(values) // 50)].any(axis=3))
    inside = np.linalg.solve(to_label, [drawn[0] * max(1, len(values) // 50), *drawn[1:], np.ones(len(drawn[0]))])[:3].T
    outside = ((inside < -1) | (inside > image.turned_shape)).any(axis=1)
    if outside.sum() > _MOST_OUTSIDE * len(inside):
        error = CloudsegError(
            f"{label.place}: by their headers, {outside.mean():.0%} of its labelled voxels lie outside its image "
            f"({shapes}); give it the image's affine, or its right image"
        )
        raise offering(error, {"label_grid": "voxels"}) if has_its_shape else error
    from scipy.ndimage import affine_transform

    move = partial(affine_transform, matrix=to_label, output_shape=image.turned_shape, order=0, mode="grid-constant")
    how = "lie on other grids than their images, so they are resampled as their headers say"
    cure = ". If those are wrong, data.label_grid=voxels lays them on voxel by voxel" * has_its_shape
    return np.stack([move(layer) for layer in np.moveaxis(values, 3, 0)], axis=3), how + cure


def _is_blank(label: StoredVolume, image: StoredVolume) -> bool:
    """Whether its affine has no turn and no origin, and steps of 1 or its image's, as some tools write it."""
    assert label.affine is not None
    steps = np.abs(label.affine[:3])
    return any(
        np.allclose(steps, np.eye(4)[:3, [2, 1, 0, 3]] * [*each, 0], 0.01, 1e-3)
        for each in ((1, 1, 1), image.spacing or (1, 1, 1))
    )


def _whole_numbers(label: StoredVolume) -> np.ndarray:
    if label.channels > 1 and not label.segments:
        raise CloudsegError(
            f"{label.place}: it has {label.channels} channels; save one volume with a value for each class"
        )
    values = loaded(label)
    if values.dtype.kind in "bf":
        with np.errstate(invalid="ignore"):
            whole = np.rint(values).astype(np.int32)
        if not np.abs(values - whole).max() < 0.01:  # NIfTI's scaling leaves a little noise.
            raise CloudsegError(f"{label.place}: it has fractions or NaN; resample labels with the nearest neighbour")
        values = whole
    if len(np.unique(values[len(values) // 2])) > MAX_CLASSES:
        raise CloudsegError(f"{label.place}: it has over {MAX_CLASSES} values, so it seems to be an image and no label")
    return values
