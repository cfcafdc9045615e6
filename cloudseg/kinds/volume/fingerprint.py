"""What a planner needs to know of some volumes."""

import math
from dataclasses import dataclass

import numpy as np

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.packed import unpack
from cloudseg.data.images.base import ImageSet
from cloudseg.geometry.grid import Grid
from cloudseg.kinds.volume.entry import volumes_of
from cloudseg.planning.fingerprint import is_of_a_body
from cloudseg.system.sampling import spread

_MEASURED = 30
SAME_SPACING = 1.1


@dataclass(frozen=True)
class VolumeFingerprint:
    """Lengths are in millimetres, or in voxels without a spacing."""

    images: int
    """How many volumes there are."""
    usual: Grid
    """The median spacing, and the shape that a volume of the median extent has at it."""
    is_one_spacing: bool
    classes: int
    has_one_class_a_voxel: bool
    width: float
    """How long a line through a typical class usually stays inside it."""
    share: float
    """The rarest class's share of the voxels."""
    filled: tuple[float, ...]
    """For each axis, the share of the slices that have a mask."""
    is_oriented: bool
    """Whether the files say which way up they lie, as scans of people do."""
    objects: float = 1
    """How many a usual volume has."""
    touching: float = 0
    """The share of them that would be lost if connected parts were taken as objects."""

    @staticmethod
    def of(catalog: Catalog, images: ImageSet) -> "VolumeFingerprint":
        volumes = volumes_of(catalog)
        grids = [each.grid for each in volumes]
        is_known = all(each.spacing for each in grids)
        steps = np.array([each.steps if is_known else (1, 1, 1) for each in grids])
        spacing = np.median(steps, axis=0)
        extent = np.median(steps * [each.shape for each in grids], axis=0)
        widths, shares, filled, counts = [], [], [], []
        for row in spread(range(len(catalog)), min(_MEASURED, 2 + 10**9 // catalog.most_pixels)):
            masks = volumes[row].masks_3d(catalog.classes)
            own = {label: list(map(unpack, each)) for label, each in volumes[row].objects.items()}
            for label, each in enumerate(masks):
                if each.is_scored and each.voxels:
                    runs = max(len(each.runs), sum(map(len, own.get(label, ()))) / 2)
                    widths.append(each.voxels / runs * steps[row, 2])
                    counts += [(len(own[label]), min(each.parts.max() + 1, len(own[label])))] if label in own else []
            shares.append([each.voxels / math.prod(each.grid.shape) for each in masks if each.is_scored])
            filled.append([np.mean(each > 0) for each in volumes[row].foreground(catalog.classes).profiles])
        objects, parts = np.mean(counts or [(1, 1)], axis=0).tolist()
        return VolumeFingerprint(
            images=len(catalog),
            usual=Grid(
                tuple(np.rint(extent / spacing).astype(int).tolist()), tuple(spacing.tolist()) if is_known else None
            ),
            is_one_spacing=bool((steps.max(axis=0) <= SAME_SPACING * steps.min(axis=0)).all()),
            classes=len(shares[0]),
            has_one_class_a_voxel=bool(catalog.legend),
            width=float(1 / np.mean(np.reciprocal(widths or [extent.min()]))),
            share=float(np.mean(shares, axis=0).min()),
            filled=tuple(np.mean(filled, axis=0).tolist()),
            is_oriented=is_of_a_body(catalog, images) or any(each.columns_first or each.turn.flips for each in grids),
            objects=objects,
            touching=1 - parts / objects,
        )
