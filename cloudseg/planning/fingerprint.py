"""The Fingerprint: what a planner needs to know of a data set. It is taken from a sample, in seconds, without torch."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.formats.images import is_dicom
from cloudseg.data.images.base import ImageSet
from cloudseg.data.inspection.profile import is_one_scale
from cloudseg.data.inspection.symmetry import unsafe_views
from cloudseg.geometry.resize import METHODS, Size, Tier, side_of
from cloudseg.geometry.spacing import Spacing
from cloudseg.geometry.tiles import WHOLE
from cloudseg.planning.object_counts import object_counts
from cloudseg.scoring.metrics import Metric
from cloudseg.system.sampling import spread
from cloudseg.system.threads import parallel_map

STRIDES = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_MASK_PIXELS = 15 * 10**7
_SAMPLE = (8, 200)
"""The fewest and the most images whose masks are measured."""
_COARSE = 12
_WIDE_RANGE = 6
_SAME_SPACING = 1.25
"""Spacings within this ratio are left to the augmentation."""


@dataclass(frozen=True)
class Fingerprint:
    images: int
    size: Size
    """The median height and width. With a `spacing`, sizes and widths are those at that spacing."""
    is_one_size: bool
    bands: int
    is_colour: bool
    """Whether it has three bands that differ, as the photos that encoders are pretrained on do."""
    classes: list[str]
    widths: dict[str, float]
    """For each class that occurs, how many pixels wide its objects or the gaps between them usually are."""
    shares: list[float]
    """Each class's share of the pixels."""
    ceilings: list[float]
    """For each of `STRIDES`, the Dice of masks that are averaged down by that factor and enlarged again."""
    empty: float
    """The share of images without any mask."""
    overlap: float
    """The share of labelled pixels that have several classes."""
    unlabelled: float
    """The share of pixels that have no class."""
    objects: float
    """How many objects an image has."""
    touching: float
    """The share of objects that touch another of their class."""
    up_down: float
    """The share of the masks' variance that is explained by the image's top being unlike its bottom."""
    left_right: float
    upright: float
    """How far the masks' edges favour one direction: 0 if horizontal and vertical ones are as common, and 1 at most."""
    overlapping: float = 0
    """The share of objects that share pixels with another of their class."""
    in_parts: float = 0
    """The share of objects that lie in several parts of their class's mask."""
    spacing: float | None = None
    """The metres that a median pixel covers, if that is known for all images and differs between them."""
    even_spacing: Spacing | None = None
    """The first image's spacing, which stands for all of them unless there is a `spacing`."""
    is_one_scale: bool = False
    """Whether the images differ in size or shape while their objects do not, as with crops of one scene."""
    unsafe: Collection[str] = ()
    """Those of `hflip`, `vflip` and `turn` that would change what a label means."""
    needs_tiles: bool = False
    """Whether the images are the blocks of scenes."""
    labelled: float = 1
    """The share of a usual image's pixels that are not ignored."""
    extremes: tuple[float, float] | None = None
    """A tenth of the masks are thinner than the first width, and a tenth of the score comes from beyond the second."""
    masks: "_Masks | None" = field(default=None, repr=False, compare=False)
    """What `weighed_by` needs."""

    def weighed_by(self, metric: Metric) -> "Fingerprint":
        """With the widths and the ceilings of the masks that make the score: under a pooled metric, the large ones."""
        if self.masks is None:
            return self
        areas = self.masks.dice_parts[..., 0, 0] / 2
        possible = 1 if metric.by_objects or metric.by_volume else metric.count(areas, areas, areas)[1]
        weights = np.where(areas > 0, np.maximum(possible, 1e-9), 0)
        return replace(self, **self.masks.summed_up(self.classes, weights))

    @property
    def is_tiny(self) -> bool:
        """Whether its images are too small for a transformer's patches."""
        return side_of(self.size) < 160

    @property
    def tangled(self) -> float:
        """The share of objects that no watershed could give back whole."""
        return max(self.overlapping, self.in_parts)

    @property
    def widest(self) -> float:
        return max([*self.widths.values(), *(self.extremes or ())[1:]], default=self.width)

    @property
    def sizes_vary(self) -> bool:
        """Whether no one scale suits all the masks."""
        return bool(self.extremes and self.extremes[1] > _WIDE_RANGE * self.extremes[0])

    @property
    def width(self) -> float:
        """The width of a typical class. Thin ones weigh more, since they lose more at a coarse size."""
        return float(1 / np.mean([1 / each for each in self.widths.values() or [min(self.size)]]))

    @property
    def has_a_top(self) -> bool:
        """Whether up and down differ. Frames of one scene share an asymmetry too, but then edges lie any way."""
        return (
            "vflip" in self.unsafe
            or self.up_down > 0.1
            or self.upright > 0.15
            or (self.up_down > 0.03 and self.upright > 0.08)
        )

    @property
    def has_sides(self) -> bool:
        """Whether left and right differ, as they do for a left and a right lung."""
        return "hflip" in self.unsafe or self.left_right > 0.1

    def size_at(self, tier: Tier) -> Size:
        """The size that a median image gets."""
        return tier.size_for(self.size, (self.spacing, self.spacing) if self.spacing else self.even_spacing)

    def ceiling(self, stride: float) -> float:
        return float(np.interp(np.log2(max(stride, 1)), np.log2(STRIDES), self.ceilings))


class _Masks(NamedTuple):
    """Two of the `_Measures`, for all the images of the sample."""

    widths: np.ndarray
    dice_parts: np.ndarray

    def summed_up(self, classes: Sequence[str], weights: np.ndarray) -> dict[str, Any]:
        """The fields of a Fingerprint that depend on each mask's weight, (images, classes)."""
        present = np.flatnonzero(weights.any(axis=0))
        if not len(present):
            return {"widths": {}, "ceilings": [1.0] * len(STRIDES)}
        shares = weights[:, present] / weights[:, present].sum(axis=0)
        widths, parts = self.widths[:, present], self.dice_parts[:, present]
        dice = parts[..., 0] / np.maximum(parts[..., 1], 1)
        return {
            "widths": {classes[at]: _quantile(a, b, 0.5) for at, a, b in zip(present.tolist(), widths.T, shares.T)},
            "ceilings": (1 - np.einsum("ic,ics->s", shares / len(present), 1 - dice)).tolist(),
            "extremes": (_quantile(widths, shares > 0, 0.1), _quantile(widths, shares, 0.9)),
        }


def _quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    values, weights = values[weights > 0], weights[weights > 0]
    order = values.argsort()
    return float(values[order][np.searchsorted(weights[order].cumsum(), share * weights.sum())])


class _Measures(NamedTuple):
    """Of one image."""

    widths: np.ndarray
    """(classes,), with NaN for a class that it lacks."""
    dice_parts: np.ndarray
    """(classes, strides, 2): twice the overlap, and the sum of the areas."""
    edges: np.ndarray
    """How many run across, and how many down."""
    pixels: np.ndarray
    """The shares that have no class, one and several."""
    objects: np.ndarray
    """How many there are, and how many of them touch another, overlap another, and lie in parts."""
    coarse: np.ndarray
    labelled: np.ndarray


def fingerprint(catalog: Catalog, images: ImageSet, test_spacings: Sequence[Spacing | None] = ()) -> Fingerprint:
    labelled = [row for row, entry in enumerate(catalog.entries) if entry.rles] or [0]
    sizes = np.array([entry.size for entry in catalog.entries])
    count = int(np.clip(_MASK_PIXELS / (sizes.prod(axis=1).mean() * len(catalog.classes)), *_SAMPLE))
    rows = list(spread(labelled, count))
    found = _Measures(*map(np.array, zip(*parallel_map(lambda row: _measure(catalog, row), rows))))
    if spacing := _common_spacing([entry.spacing for entry in catalog.entries], test_spacings):
        factors = np.array([entry.spacing for entry in catalog.entries]) / spacing
        sizes = np.maximum(sizes * factors, 1)
        found = found._replace(widths=found.widths * factors[rows].mean(axis=1, keepdims=True))
    present = ~np.isnan(found.widths).all(axis=0)
    masks = _Masks(found.widths, found.dice_parts)
    none, one, several = found.pixels.mean(axis=0)
    touching, overlapping, in_parts = (found.objects[:, 1:].sum(axis=0) / max(found.objects[:, 0].sum(), 1)).tolist()
    height, width = np.median(sizes, axis=0).astype(int).tolist()
    return Fingerprint(
        images=len(catalog),
        size=(height, width),
        is_one_size=not spacing and bool((sizes == sizes[0]).all()),
        bands=images.channels,
        is_colour=images.channels == 3 and _has_colour(catalog, images),
        classes=catalog.classes,
        **masks.summed_up(catalog.classes, ~np.isnan(found.widths)),
        masks=masks,
        shares=catalog.shares.tolist(),
        empty=1 - len(labelled) / len(catalog),
        overlap=float(several / max(one + several, 1e-9)),
        unlabelled=float(none),
        labelled=float(np.median(found.labelled)),
        objects=float(np.median(found.objects[:, 0])),
        touching=touching,
        overlapping=overlapping,
        in_parts=in_parts,
        up_down=_asymmetry(found.coarse, -2),
        left_right=_asymmetry(found.coarse, -1),
        upright=float(abs(np.subtract(*found.edges.sum(axis=0))) / max(found.edges.sum(), 1)),
        spacing=spacing,
        even_spacing=catalog.entries[0].spacing,
        unsafe=("hflip", "vflip", "turn") if is_of_a_body(catalog, images) else tuple(unsafe_views(catalog)),
        is_one_scale=_is_one_scale(sizes[rows], found.widths[:, present]),
    )


def is_of_a_body(catalog: Catalog, images: ImageSet) -> bool:
    """Whether the files are DICOM. A patient has a left, a right and a way up, whatever the classes are called."""
    file = next(iter(images.files(catalog.ids[0])), None)
    return bool(file and file.is_file() and is_dicom(file))


def _common_spacing(training: Sequence[Spacing | None], test: Sequence[Spacing | None]) -> float | None:
    if None in (*training, *test):
        return None
    low, high = np.percentile(np.array([*training, *test]), [2, 98])
    is_uneven = high > _SAME_SPACING * low or np.ptp(np.log(np.array([training[0], *test]))) > np.log(_SAME_SPACING)
    return float(np.median(np.array(training))) if is_uneven else None


def _is_one_scale(sizes: np.ndarray, widths: np.ndarray) -> bool:
    """Where the sizes do not tell, differing shapes count as one scale: one size for all would squash them."""
    found = is_one_scale(np.sqrt(sizes.prod(axis=1)), widths)
    return bool(np.log(sizes[:, 0] / sizes[:, 1]).std() > 0.25) if found is None else found


def _measure(catalog: Catalog, row: int) -> _Measures:
    masks = catalog.masks(row)
    widths, dice_parts, edges = np.full(len(masks), np.nan), np.zeros((len(masks), len(STRIDES), 2)), np.zeros(2)
    for label, mask in enumerate(masks):
        if area := cv2.countNonZero(mask):
            own = np.array([np.count_nonzero(mask[1:] != mask[:-1]), np.count_nonzero(mask[:, 1:] != mask[:, :-1])])
            edges += own
            # A band's width is twice its area over its outline. Steps along pixels are 4 / pi times a slanted line.
            widths[label] = (
                2 * max(min(area, mask.size - area), 1) / (own.sum() * np.pi / 4) if own.any() else min(mask.shape)
            )
            dice_parts[label] = [_there_and_back(mask, stride) for stride in STRIDES]
    counted = catalog.counted(row)
    depth = masks.sum(axis=0, dtype=np.uint8)[::2, ::2]
    pixels = np.bincount(np.minimum(depth if counted is None else depth[counted[::2, ::2] > 0], 2).ravel(), minlength=3)
    objects = catalog.objects(row) if catalog.entries[row].objects else []
    coarse = (
        np.array([cv2.resize(mask * 255, (_COARSE, _COARSE), interpolation=cv2.INTER_AREA) for mask in masks]) / 255
    )
    counts = np.sum([(0, 0, 0, 0), *map(object_counts, objects, masks)], axis=0)
    return _Measures(
        widths, dice_parts, edges, pixels / max(pixels.sum(), 1), counts, coarse, pixels.sum() / depth.size
    )


def _there_and_back(mask: np.ndarray, stride: int) -> tuple[int, int]:
    height, width = mask.shape
    small = cv2.resize(mask * 255, (max(width // stride, 1), max(height // stride, 1)), interpolation=cv2.INTER_AREA)
    back = cv2.resize(small, (width, height)) > 127
    return 2 * int(np.count_nonzero(back & (mask > 0))), int(np.count_nonzero(back)) + cv2.countNonZero(mask)


def _asymmetry(coarse: np.ndarray, axis: int) -> float:
    """Each image's difference from its mirror image is compared with the other images', so that chance gives 0."""
    odd = ((coarse - np.flip(coarse, axis)) / 2).reshape(len(coarse), -1)
    shared = (np.square(odd.sum(axis=0)).sum() - np.square(odd).sum()) / max(len(odd) * (len(odd) - 1), 1)
    variance = np.square(coarse - coarse.mean(axis=(0, 2, 3), keepdims=True)).sum() / len(coarse)
    return float(max(shared, 0) / max(variance, 1e-9))


def _has_colour(catalog: Catalog, images: ImageSet) -> bool:
    """Whether most images are in colour."""

    def has_colour(row: int) -> bool:
        entry = catalog.entries[row]
        pixels = images.read(entry.id, WHOLE, METHODS["dct"].reduction(entry.size, (64, 64)))[::4, ::4]
        return bool(np.ptp(pixels, axis=2).mean() > 2)

    return bool(np.mean(list(parallel_map(has_colour, spread(range(len(catalog)), 9)))) > 0.5)
