"""Metrics that score each volume as a whole. Distances are in millimetres, and the background is never scored."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from cloudseg.config.limits import AS_VOLUMES
from cloudseg.geometry import rle
from cloudseg.geometry.grid import Grid
from cloudseg.geometry.rle import NO_EDGES
from cloudseg.geometry.solids import Mask3D, distances, shared
from cloudseg.scoring.base import Metric, share_of
from cloudseg.system.errors import CloudsegError

_ROUNDING = 1 + 1e-6
"""A distance that equals the tolerance is within it, whatever their last digits."""


class VolumeMetric(Metric):
    """Each class's mean over the volumes, averaged. A class that is empty on both sides of a volume is left out."""

    by_volume = skips_background = True
    joins_classes = False
    """Whether one class's points depend on the other classes' masks."""

    def count(self, overlap: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> tuple[ArrayLike, ArrayLike]:
        raise CloudsegError(f"{self.name} scores volumes, and these are images. {AS_VOLUMES}.")

    @abstractmethod
    def measure(self, predicted: Mask3D, true: Mask3D) -> float:
        """The points of one class in one volume, out of 1. One of the masks may be empty."""

    def points(self, predicted: Sequence[Mask3D], true: Sequence[Mask3D]) -> np.ndarray:
        """(classes, 2): one volume's points earned and possible."""
        return np.array(
            [
                (self.measure(ours, theirs), 1) if theirs.is_scored and (ours.voxels or theirs.voxels) else (0, 0)
                for ours, theirs in zip(predicted, true)
            ],
            float,
        )

    def points_of_nothing(self, true: Sequence[Mask3D]) -> np.ndarray:
        return self.points([Mask3D(NO_EDGES, each.grid) for each in true], true)


class VolumeDice(VolumeMetric):
    name = "volume Dice"

    def measure(self, predicted: Mask3D, true: Mask3D) -> float:
        return 2 * shared(predicted.edges, true.edges) / (predicted.voxels + true.voxels)


def _surface_distances(ours: Mask3D, theirs: Mask3D, most: float = np.inf) -> np.ndarray:
    """From each piece of our surface to their surface."""
    slices, rows, columns = ours.grid.shape
    corners = slices + 1, rows + 1, columns + 1
    return distances(ours.surface.corners, theirs.surface.corners, corners, ours.grid.steps, most)


class SurfaceDice(VolumeMetric):
    """The share of both surfaces' area that is within a tolerance of the other surface (Nikolov et al., 2018)."""

    def __init__(self, tolerance: float) -> None:
        self.tolerance = tolerance
        self.name = f"surface Dice at {tolerance:g} mm"

    def measure(self, predicted: Mask3D, true: Mask3D) -> float:
        if not (predicted.voxels and true.voxels):
            return 0
        near = sum(
            ours.surface.areas[_surface_distances(ours, theirs, self.tolerance * _ROUNDING) < np.inf].sum()
            for ours, theirs in ((predicted, true), (true, predicted))
        )
        return float(near / (predicted.surface.areas.sum() + true.surface.areas.sum()))


class VesuviusSurface(SurfaceDice):
    """The mean of two of that competition's three terms, which weigh alike in it. The one of topology is left out."""

    def __init__(self) -> None:
        super().__init__(2)
        self.name = "Vesuvius score without topology"

    def measure(self, predicted: Mask3D, true: Mask3D) -> float:
        in_voxels = [
            Mask3D(each.edges, Grid(each.grid.shape)) if each.grid.spacing else each for each in (predicted, true)
        ]
        return (super().measure(*in_voxels) + 1 / (1 + 0.3 * variation_of_information(*in_voxels))) / 2


def variation_of_information(first: Mask3D, second: Mask3D) -> float:
    """In bits, between two masks' connected parts. It counts the voxels of either, and a mask's outside is one part."""
    cuts = np.union1d(first.runs, second.runs)
    parts = np.array([_parts_at(each, cuts[:-1]) for each in (first, second)])
    is_counted = parts.any(axis=0)
    (ours, theirs), lengths = parts[:, is_counted], np.diff(cuts)[is_counted]

    def entropy(numbers: np.ndarray) -> float:
        shares = np.bincount(np.unique(numbers, return_inverse=True)[1], lengths) / lengths.sum()
        return float(-shares @ np.log2(shares))

    return 2 * entropy(ours * (theirs.max() + 1) + theirs) - entropy(ours) - entropy(theirs)


def _parts_at(mask: Mask3D, voxels: np.ndarray) -> np.ndarray:
    """The number of the part that each flat position is in, from 1, and else 0."""
    numbers = np.zeros(2 * len(mask.runs) + 1, np.int64)
    numbers[1::2] = mask.parts + 1 if mask.voxels else 0
    return np.asarray(numbers[np.searchsorted(mask.runs.ravel(), voxels, "right")])


class Hausdorff95(VolumeMetric):
    """The distance within which 95% of each surface's area lies from the other. An empty side gives the diagonal.

    Everything that ranks scores takes higher as better. So the score is minus the distance, as in scikit-learn.
    """

    perfect = 0.0

    def __init__(self, sign: int = -1) -> None:
        self.sign = sign
        self.lower_is_better = sign > 0
        self.name = "minus HD95 (mm)" if sign < 0 else "HD95 (mm)"

    @property
    def as_published(self) -> Metric:
        return Hausdorff95(1)

    def measure(self, predicted: Mask3D, true: Mask3D) -> float:
        """The points fall short of 1 by the distance."""
        if not (predicted.voxels and true.voxels):
            return 1 - math.hypot(*np.multiply(true.grid.shape, true.grid.steps))
        return 1 - max(self._directed(predicted, true), self._directed(true, predicted))

    @staticmethod
    def _directed(ours: Mask3D, theirs: Mask3D) -> float:
        found = _surface_distances(ours, theirs)
        order = np.argsort(found)
        areas = ours.surface.areas[order].cumsum()
        return float(found[order[np.searchsorted(areas, 0.95 * areas[-1])]])

    def score(self, totals: np.ndarray) -> np.ndarray:
        return np.asarray(self.sign * (1 - super().score(totals)) + 0.0)  # The sum turns -0.0 into 0.0.


class UwMadison(VolumeMetric):
    """0.4 of the mean Dice of the slices and classes that have a mask, and 0.6 of 1 less the mean Hausdorff distance.

    That distance is between the unions of the classes, in a volume that is scaled to a cube with a diagonal of 1.
    Each class has two pairs of points: those of its slices' Dice, and the volume's for the distance.
    """

    name = "UW-Madison score"
    joins_classes = True

    def measure(self, predicted: Mask3D, true: Mask3D) -> float:
        if not (predicted.voxels and true.voxels):
            return 0
        return 1 - max(self._directed(predicted, true), self._directed(true, predicted)) / math.sqrt(3)

    @staticmethod
    def _directed(ours: Mask3D, theirs: Mask3D) -> float:
        outside = rle.pixels(rle.without(ours.edges, theirs.edges))
        shape = ours.grid.shape
        return float(distances(outside, theirs.border, shape, 1 / np.array(shape)).max(initial=0))

    def points(self, predicted: Sequence[Mask3D], true: Sequence[Mask3D]) -> np.ndarray:
        grid = true[0].grid
        scored = [label for label, each in enumerate(true) if each.is_scored]
        unions = [[Mask3D(rle.union([side[label].edges for label in scored]), grid)] for side in (predicted, true)]
        points = np.zeros((len(true), 4))
        points[scored, 2:] = super().points(*unions)[0]
        axis = grid.turn.axes.index(0)  # The one that the files' slices lie along.
        for label in scored:
            ours, theirs = predicted[label], true[label]
            sizes = ours.profiles[axis] + theirs.profiles[axis]
            overlaps = sizes - Mask3D(rle.union([ours.edges, theirs.edges]), grid).profiles[axis]
            points[label, :2] = (2 * overlaps / np.maximum(sizes, 1)).sum(), np.count_nonzero(sizes)
        return points

    def score(self, totals: np.ndarray) -> np.ndarray:
        dice, pairs, nearness, volumes = np.moveaxis(totals.sum(axis=-2), -1, 0)
        return np.asarray(0.4 * share_of(dice, pairs) + 0.6 * share_of(nearness, volumes))
