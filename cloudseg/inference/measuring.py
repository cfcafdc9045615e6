"""Measuring one prediction: its objects, their areas, and how sure the model is of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.geometry.grid import Grid
from cloudseg.geometry.outlines import Patch, patches
from cloudseg.geometry.solids import Solid
from cloudseg.inference.band_objects import whole_objects
from cloudseg.inference.bands import Bands
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.families import histogram

_FLOOR = 13
"""Probabilities under this, which is 0.05, count as none. Over a whole image they would outweigh a small mask."""


class Extent(NamedTuple):
    """Where some pixels lie. Each array has an element for each axis."""

    sums: np.ndarray
    """Those of the pixels' coordinates."""
    first: np.ndarray
    last: np.ndarray

    @staticmethod
    def of(patch: Patch) -> "Extent":
        corner, (height, width) = np.array([patch.top, patch.left]), patch.mask.shape
        by_row, by_column = (patch.mask.sum(axis=axis, dtype=np.int64) for axis in (1, 0))
        sums = np.array([by_row @ np.arange(height), by_column @ np.arange(width)]) + corner * by_row.sum()
        return Extent(sums, corner, corner + np.array([height, width]) - 1)

    @staticmethod
    def around(parts: list["Extent"]) -> "Extent":
        sums, firsts, lasts = map(np.array, zip(*parts))
        return Extent(sums.sum(axis=0), firsts.min(axis=0), lasts.max(axis=0))


class Measured(NamedTuple):
    """One object."""

    pixels: int
    levels: int
    """The sum of its pixels' uint8 probabilities."""
    confidence: float
    extent: Extent


@dataclass
class Tally:
    """One class of one image, or all its classes together."""

    pixels: int = 0
    levels: int = 0
    count: int = 0
    """Of objects."""
    histogram: np.ndarray = field(default_factory=lambda: np.zeros(256, np.int64))
    """Of the probabilities of all pixels, in the mask or not."""
    objects: list[Measured] = field(default_factory=list)

    def add(self, found: Measured, keep: bool) -> None:
        self.pixels += found.pixels
        self.levels += found.levels
        self.count += 1
        self.objects += [found] if keep else []

    @staticmethod
    def of_all(tallies: list["Tally"]) -> "Tally":
        pixels, levels, count = map(sum, zip(*((each.pixels, each.levels, each.count) for each in tallies)))
        return Tally(pixels, levels, count, np.sum([each.histogram for each in tallies], axis=0))

    @property
    def confidence(self) -> float | None:
        """The mean probability within the mask."""
        return self.levels / self.pixels / 255 if self.pixels else None

    @property
    def uncertainty(self) -> float:
        """One minus the Dice that the probabilities expect of the mask. For no mask, it is the highest of them."""
        if not self.pixels:
            return float(np.flatnonzero(self.histogram).max(initial=0) / 255)
        expected = max(self.histogram[_FLOOR:] @ np.arange(_FLOOR, 256), self.levels)
        return float(1 - 2 * self.levels / (255 * self.pixels + expected))


def measure(model: SavedModel, found: Evidence | Bands, by_object: bool, grid: Grid | None = None) -> dict[str, Tally]:
    """A tally for each class but the background. It keeps its objects if `by_object`. A volume needs its `grid`."""
    tallies = {label: Tally() for label, name in enumerate(model.classes) if name != BACKGROUND}

    def counted(evidence: Evidence) -> Evidence:
        maps = evidence.allowed_maps
        for label, tally in tallies.items():
            tally.histogram += histogram(maps[label])
        return evidence

    if isinstance(found, Bands):
        objects = _in_bands(model, replace(found, parts=map(counted, found.parts)))
    else:
        objects = _in_volume(model, counted(found), grid) if grid else _in_image(model, counted(found))
    for label, each in objects:
        tallies[label].add(each, by_object)
    return {model.classes[label]: tally for label, tally in tallies.items()}


def _in_image(model: SavedModel, evidence: Evidence) -> Iterator[tuple[int, Measured]]:
    for label, (name, numbers) in enumerate(zip(model.classes, model.rule.objects(evidence))):
        if name == BACKGROUND:
            continue
        confidences = model.rule.family.confidences(evidence, label, numbers).tolist()
        for patch in patches(numbers):
            height, width = patch.mask.shape
            levels = evidence.maps[label, patch.top :, patch.left :][:height, :width][patch.mask > 0]
            yield label, Measured(len(levels), int(levels.sum()), confidences[patch.number], Extent.of(patch))


def _in_bands(model: SavedModel, bands: Bands) -> Iterator[tuple[int, Measured]]:
    for ended in whole_objects(bands, model.rule, model.target, Extent.of, skipped=[BACKGROUND]):
        yield from (
            (each.label, Measured(each.area, each.levels, each.confidence, Extent.around(each.pieces)))
            for each in ended
        )


def _in_volume(model: SavedModel, evidence: Evidence, grid: Grid) -> Iterator[tuple[int, Measured]]:
    """Objects are kept as runs, since a volume of their numbers would take four bytes a voxel."""
    for label, (name, mask) in enumerate(zip(model.classes, model.rule.masks(evidence))):
        solid = Solid.of(mask, grid)
        if name == BACKGROUND or not solid.voxels:
            continue
        by_voxel, lengths = evidence.maps[label][mask], np.diff(solid.runs)[:, 0]
        levels = np.add.reduceat(by_voxel, lengths.cumsum() - lengths, dtype=np.int64)
        ends = np.array([grid.shown_at(np.unravel_index(each, grid.shape)) for each in (solid.runs - [0, 1]).T])
        order = np.argsort(solid.parts, kind="stable")
        for runs in np.split(order, np.flatnonzero(np.diff(solid.parts[order])) + 1):
            own = ends[:, :, runs]
            extent = Extent(own.mean(axis=0) @ lengths[runs], own.min(axis=(0, 2)), own.max(axis=(0, 2)))
            voxels, total = int(lengths[runs].sum()), int(levels[runs].sum())
            yield label, Measured(voxels, total, total / voxels / 255, extent)
