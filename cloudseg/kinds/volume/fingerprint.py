"""What a planner needs to know of some volumes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import harmonic_mean
from typing import Any

import numpy as np

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.packed import unpack
from cloudseg.data.images.base import ImageSet
from cloudseg.geometry.grid import Grid
from cloudseg.geometry.solids import Mask3D
from cloudseg.kinds.volume.boxes import box_of
from cloudseg.kinds.volume.entry import volumes_of
from cloudseg.planning.fingerprint import is_of_a_body
from cloudseg.system.sampling import spread

_MEASURED = 30
_SPECK = 0.001
"""Of the largest part."""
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
    """How long a line through the thinnest class usually stays inside it."""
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
    spans: tuple[float, ...] = (1, 1, 1)
    """For each axis, the usual share of it that the box round all the masks takes."""
    shortest: tuple[float, ...] = (0, 0, 0)
    """For each axis, a length that the masks' connected parts seldom fall below. Specks do not count."""
    channels: int = 1
    labelled: float = 1
    """The share of a usual volume's voxels that are not ignored."""
    labelled_slices: tuple[float, ...] = (1, 1, 1)
    """For each axis, the share of its slices that have such a voxel."""

    @property
    def scribbled(self) -> float:
        """The share of the voxels that are labelled, in the slices that have labels."""
        return self.labelled / max(min(self.labelled_slices), 1e-9)

    @staticmethod
    def of(catalog: Catalog, images: ImageSet) -> "VolumeFingerprint":
        volumes = volumes_of(catalog)
        grids = [each.grid for each in volumes]
        is_known = all(each.spacing for each in grids)
        steps = np.array([each.steps if is_known else (1, 1, 1) for each in grids])
        spacing = np.median(steps, axis=0)
        extent = np.median(steps * [each.shape for each in grids], axis=0)
        shares, filled, counts, lengths = [], [], [], []
        widths = defaultdict[int, list[float]](list)
        spans, known = list[Sequence[float]](), list[Sequence[Any]]()
        for row in spread(range(len(catalog)), min(_MEASURED, 2 + 10**9 // catalog.most_pixels)):
            masks = volumes[row].masks_3d(catalog.classes)
            own = {label: list(map(unpack, each)) for label, each in volumes[row].objects.items()}
            for label, each in enumerate(masks):
                if each.is_scored and each.voxels:
                    runs = max(len(each.runs), sum(map(len, own.get(label, ()))) / 2)
                    widths[label].append(each.voxels / runs * steps[row, 2])
                    counts += [(len(own[label]), min(each.parts.max() + 1, len(own[label])))] if label in own else []
            shares.append([each.voxels / math.prod(each.grid.shape) for each in masks if each.is_scored])
            solid, labelled = volumes[row].foreground(catalog.classes), volumes[row].labelled_voxels
            filled.append([np.mean(each > 0) for each in solid.profiles])
            known.append(
                [labelled.voxels / math.prod(solid.grid.shape), *(np.mean(each > 0) for each in labelled.profiles)]
            )
            if box := box_of(solid.profiles):
                spans.append([(side.stop - side.start) / whole for side, whole in zip(box, solid.grid.shape)])
                lengths.append(_lengths_of_parts(solid.without_small(_SPECK)) * steps[row])
        labelled_share, *labelled_slices = np.median(known, axis=0).tolist()
        objects, parts = np.mean(counts or [(1, 1)], axis=0).tolist()
        return VolumeFingerprint(
            images=len(catalog),
            usual=Grid(
                tuple(np.rint(extent / spacing).astype(int).tolist()), tuple(spacing.tolist()) if is_known else None
            ),
            is_one_spacing=bool((steps.max(axis=0) <= SAME_SPACING * steps.min(axis=0)).all()),
            classes=len(shares[0]),
            has_one_class_a_voxel=bool(catalog.legend),
            width=float(min(map(harmonic_mean, widths.values()), default=extent.min())),
            share=float(np.mean(shares, axis=0).min()),
            filled=tuple(np.mean(filled, axis=0).tolist()),
            is_oriented=is_of_a_body(catalog, images) or any(each.columns_first or each.turn.flips for each in grids),
            objects=objects,
            touching=1 - parts / objects,
            spans=tuple(np.median(spans or [(1, 1, 1)], axis=0).tolist()),
            shortest=tuple(np.percentile(np.concatenate(lengths or [np.zeros((1, 3))]), 2, axis=0).tolist()),
            channels=images.channels,
            labelled=labelled_share,
            labelled_slices=tuple(labelled_slices),
        )


def _lengths_of_parts(solid: Mask3D) -> np.ndarray:
    """(parts, 3): how many voxels long each is along each axis."""
    order = np.argsort(solid.parts, kind="stable")
    firsts = np.flatnonzero(np.diff(solid.parts[order], prepend=-1))
    starts, ends = (np.transpose(np.unravel_index(each, solid.grid.shape)) for each in (solid.runs[order] - [0, 1]).T)
    return np.asarray(np.maximum.reduceat(ends, firsts) - np.minimum.reduceat(starts, firsts) + 1)
