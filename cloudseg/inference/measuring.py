"""Measuring one prediction: its objects, their areas, and how sure the model is of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.cases.packed import pack, unpack
from cloudseg.geometry import rle
from cloudseg.geometry.outlines import Patch, patches
from cloudseg.geometry.resize import Size
from cloudseg.geometry.tiles import window_at
from cloudseg.inference.band_objects import whole_objects
from cloudseg.inference.bands import Bands
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.families import histogram
from cloudseg.system.sampling import spread

_FLOOR = 13
"""Probabilities under this, which is 0.05, count as none. Over a whole image they would outweigh a small mask."""


_MEASURED = 1000
PixelSizes = Callable[[np.ndarray], np.ndarray]
"""For (n, 2) points of x and y: the size of a pixel there, as a multiple of the image's usual one."""


class Extent(NamedTuple):
    """Where some pixels lie. Each array has an element for each axis."""

    sums: np.ndarray
    """Those of the pixels' coordinates."""
    first: np.ndarray
    last: np.ndarray
    weight: float
    """The number of the pixels, where each counts by its own size."""

    @property
    def size(self) -> Size:
        """That of their box."""
        return tuple((self.last - self.first + 1).tolist())

    @staticmethod
    def of(patch: Patch, sizes: PixelSizes | None = None) -> "Extent":
        corner, (height, width) = np.array([patch.top, patch.left]), patch.mask.shape
        by_row, by_column = (patch.mask.sum(axis=axis, dtype=np.int64) for axis in (1, 0))
        sums = np.array([by_row @ np.arange(height), by_column @ np.arange(width)]) + corner * by_row.sum()
        weight = float(by_row.sum())
        if sizes:
            some_pixels = np.flatnonzero(patch.mask)[spread(range(int(weight)), _MEASURED)]
            rows, columns = np.unravel_index(some_pixels, patch.mask.shape)
            weight *= sizes(np.column_stack([columns + patch.left, rows + patch.top]) + 0.5).mean()
        return Extent(sums, corner, corner + np.array([height, width]) - 1, weight)

    @staticmethod
    def around(parts: list["Extent"]) -> "Extent":
        sums, firsts, lasts, weights = map(np.array, zip(*parts))
        return Extent(sums.sum(axis=0), firsts.min(axis=0), lasts.max(axis=0), weights.sum())


class MeasuredObject(NamedTuple):
    """One object."""

    pixels: int
    levels: int
    """The sum of its pixels' uint8 probabilities."""
    confidence: float
    extent: Extent
    draw: Callable[[], np.ndarray]
    """Gives its mask, within its box."""
    number: int = 0
    """Among those of its class, from 1."""


class Wanted(NamedTuple):
    by_object: bool
    """Whether a tally keeps its objects."""
    least_pixels: float = 0
    """Smaller objects are left out of everything."""


FindObjects = Callable[[SavedModel, Evidence], Iterator[tuple[int, MeasuredObject]]]
"""Gives each object of a whole case, with the position of its class."""


@dataclass
class Tally:
    """One class of one image, or all its classes together."""

    pixels: int = 0
    levels: int = 0
    count: int = 0
    """Of objects."""
    histogram: np.ndarray = field(default_factory=lambda: np.zeros(256, np.int64))
    """Of the probabilities of all pixels, in the mask or not."""
    objects: list[MeasuredObject] = field(default_factory=list)
    weight: float = 0
    seen: int = 0
    """The objects so far, with those that were too small."""

    def add(self, found: MeasuredObject, wanted: Wanted) -> None:
        self.seen += 1
        if found.extent.weight < wanted.least_pixels:
            return
        self.pixels += found.pixels
        self.levels += found.levels
        self.count += 1
        self.weight += found.extent.weight
        self.objects += [found._replace(number=self.seen)] if wanted.by_object else []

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


def measure(
    model: SavedModel,
    found: Evidence | Bands,
    wanted: Wanted,
    objects_in: FindObjects,
    sizes: PixelSizes | None = None,
) -> dict[str, Tally]:
    """A tally for each class but the background."""
    tallies = {label: Tally() for label, name in enumerate(model.classes) if name != BACKGROUND}

    def counted(evidence: Evidence) -> Evidence:
        maps = evidence.allowed_maps
        for label, tally in tallies.items():
            tally.histogram += histogram(maps[label])
        return evidence

    if isinstance(found, Bands):
        objects = _in_bands(model, replace(found, parts=map(counted, found.parts)), sizes)
    else:
        objects = objects_in(model, counted(found))
    for label, each in objects:
        tallies[label].add(each, wanted)
    return {model.classes[label]: tally for label, tally in tallies.items()}


def objects_in_image(
    model: SavedModel, evidence: Evidence, sizes: PixelSizes | None = None
) -> Iterator[tuple[int, MeasuredObject]]:
    for label, (name, found) in enumerate(zip(model.classes, model.rule.objects(evidence))):
        if name == BACKGROUND:
            continue
        confidences = found.confidences.tolist()
        for patch in patches(*found.layers):
            height, width = patch.mask.shape
            levels = evidence.maps[label, patch.top :, patch.left :][:height, :width][patch.mask > 0]
            measured = len(levels), int(levels.sum()), confidences[patch.number], Extent.of(patch, sizes)
            yield label, MeasuredObject(*measured, partial(np.asarray, patch.mask))


def _in_bands(model: SavedModel, bands: Bands, sizes: PixelSizes | None) -> Iterator[tuple[int, MeasuredObject]]:
    def piece(patch: Patch) -> tuple[Extent, bytes]:
        return Extent.of(patch, sizes), pack(rle.encode(patch.mask, "rows"))

    for ended in whole_objects(bands, model.rule, model.target, piece, skipped=[BACKGROUND]):
        for each in ended:
            extent = Extent.around([extent for extent, _ in each.pieces])
            draw = partial(_joined, extent, each.pieces)
            yield each.label, MeasuredObject(each.area, each.levels, each.confidence, extent, draw)


def _joined(whole: Extent, pieces: list[tuple[Extent, bytes]]) -> np.ndarray:
    mask = np.zeros(whole.size, np.uint8)
    for extent, packed in pieces:
        mask[window_at((extent.first - whole.first).tolist(), extent.size)] |= rle.decode(
            unpack(packed), extent.size, "rows"
        )
    return mask
