"""The Survey: which values occur in a data set's masks, and where. It is all that `mask_rules` looks at."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from cloudseg.config.mask_values import CLEAR, NAN, ZERO, Value, number, show_value
from cloudseg.data.formats.masks import Layer
from cloudseg.system.errors import CloudsegError, some

JPEG_SPREAD = 64
"""Flat areas of a JPEG that are nearer than this were drawn in one colour."""
_PICTURE_VALUES = 64
_SOLID_SHARE = 0.02
"""A value with fewer solid pixels than this share lies only in lines or specks."""


class Counted(NamedTuple):
    """The values of one layer of one file."""

    values: np.ndarray
    """(n, 3)"""
    palette: np.ndarray | None
    pixels: np.ndarray
    solid: np.ndarray
    """How many of each value's pixels are like all their neighbours."""
    lossy: bool
    mingling: np.ndarray
    """(2, n): how many of each value's pixels lie beside another drawn value, and how many of those have no like
    neighbour. They are counted only in a layer where some value is nowhere solid."""
    no_data: float | None = None
    """The value that its file declares as no data."""
    shows_its_image: bool = False

    @staticmethod
    def of(layer: Layer, path: Path) -> "Counted":
        codes = layer.codes
        pixels = np.bincount(codes.ravel())
        solid = pixels - np.bincount(codes[~layer.solid()], minlength=len(pixels))
        is_thin = len(pixels) > 2 and not layer.lossy and (solid < _SOLID_SHARE * pixels).any()
        mingling = _mingling(layer) if is_thin else np.zeros((2, len(pixels)), int)
        stand_apart = is_thin and mingling[0].sum() < codes.size / 10  # As many small objects do.
        if len(pixels) > _PICTURE_VALUES and solid.sum() < codes.size / 4 and not stand_apart:
            raise CloudsegError(f"{path}: it has {len(pixels):,} grey levels or colours, like a picture; threshold it")
        if not layer.lossy:
            return Counted(layer.values, layer.palette, pixels, solid, False, mingling, None, layer.shows_its_image)
        # A JPEG has a cloud of values round each true one. Its flat areas tell those, or its peak if it has thin lines.
        peak = layer.values.sum(axis=1).argmax()
        flat = layer.values[solid > 0]
        if not len(flat) or np.abs(flat - layer.values[peak]).max(axis=1).min() > 127:
            solid[peak] = pixels[peak]
        anchors, counts = _clusters(layer.values[solid > 0], solid[solid > 0])
        if 0 < layer.values.max() < JPEG_SPREAD / 2:
            raise CloudsegError(f"{path}: JPEG cannot keep small mask values; save masks as PNG")
        return Counted(anchors, None, counts, counts, True, np.zeros((2, len(counts)), int))

    @staticmethod
    def join(parts: Sequence["Counted"]) -> "Counted":
        """The counts of a layer, from those of its blocks."""
        if len(parts) == 1:
            return parts[0]
        values = np.concatenate([each.values for each in parts])
        distinct, firsts, places = np.unique(values, axis=0, return_index=True, return_inverse=True)
        counts = np.hstack([np.vstack([each.pixels, each.solid, each.mingling]) for each in parts])
        sums = np.array([np.bincount(places.ravel(), row) for row in counts], np.int64)
        palettes = [each.palette for each in parts if each.palette is not None]
        palette = np.concatenate(palettes)[firsts] if palettes else None
        return Counted(distinct, palette, sums[0], sums[1], parts[0].lossy, sums[2:], *parts[0][-2:])


def _mingling(layer: Layer) -> np.ndarray:
    shown = layer.values if layer.palette is None else layer.palette
    is_ground = ((shown == ZERO) | (shown == CLEAR)).all(axis=1) | (layer.values == ZERO).all(axis=1)
    codes = layer.codes.astype(np.float32)
    ground = is_ground[layer.codes]
    block = np.ones((3, 3), np.uint8)
    highest = cv2.dilate(np.where(ground, np.float32(-1), codes), block)
    beside = ~ground & (highest != cv2.erode(np.where(ground, np.float32(len(shown)), codes), block))
    padded = np.pad(codes, 1, constant_values=-1)
    neighbours = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    alone = beside & np.logical_and.reduce([each != codes for each in neighbours])
    return np.stack([np.bincount(layer.codes[each], minlength=len(shown)) for each in (beside, alone)])


def _clusters(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The commonest value of each cloud, and the cloud's count. Near black or full strength means just that."""
    anchors = []
    totals = []
    while len(values):
        anchor = values[counts.argmax()]
        near = np.abs(values - anchor).max(axis=1) < JPEG_SPREAD
        anchors.append(np.select([anchor < JPEG_SPREAD / 4, anchor > 255 - JPEG_SPREAD / 2], [0, 255], anchor))
        totals.append(counts[near].sum())
        values, counts = values[~near], counts[~near]
    return np.array(anchors), np.array(totals)


def as_values(array: np.ndarray) -> list[Value]:
    return [(red, green, blue) for red, green, blue in array.tolist()]


@dataclass
class Survey:
    place: object
    by_colour: bool
    """Whether a palette mask's values are its colours, and not its indices."""
    lossy: bool = False
    pixels: Counter[Value] = field(default_factory=Counter)
    solid: Counter[Value] = field(default_factory=Counter)
    beside_others: Counter[Value] = field(default_factory=Counter)
    specks: Counter[Value] = field(default_factory=Counter)
    files: list[set[Value]] = field(default_factory=list)
    """The values in each file."""
    colours: dict[Value, Value] = field(default_factory=dict)
    """The colour of each palette index."""
    no_data: set[Value] = field(default_factory=set)
    """The values that the files declare as no data."""

    @staticmethod
    def of(place: object, layers: Sequence[Counted], colours_named: bool) -> "Survey":
        survey = Survey(place, colours_named or _colours_decide(layers), any(layer.lossy for layer in layers))
        for layer in layers:
            values = as_values(layer.palette if survey.by_colour and layer.palette is not None else layer.values)
            counts = np.vstack([layer.pixels, layer.solid, layer.mingling]).T.tolist()
            for value, (pixels, solid, beside_others, specks) in zip(values, counts):
                value = survey._known(value) if layer.lossy else value
                survey.pixels[value] += pixels
                survey.solid[value] += solid
                survey.beside_others[value] += beside_others
                survey.specks[value] += specks
            survey.files.append(set(values))
            if layer.no_data is not None:
                mark = NAN if np.isnan(layer.no_data) else number(np.clip(layer.no_data, NAN[0], -NAN[0]).round(3))
                survey.no_data.update(value for value, own in zip(values, as_values(layer.values)) if own == mark)
            if layer.palette is not None and not survey.by_colour:
                survey.colours.update(zip(values, as_values(layer.palette)))
        return survey

    def _known(self, value: Value) -> Value:
        """The value that an earlier file has for the same cloud."""
        return next((each for each in self.pixels if np.abs(np.subtract(each, value)).max() < JPEG_SPREAD), value)

    @cached_property
    def soft(self) -> set[Value]:
        """The values that lie only along the edges of other drawn values, as a blur leaves them.

        Thin lines that stand alone on the background are not soft. A thin class that borders another one is.
        """
        thin = {value for value, pixels in self.pixels.items() if self.solid[value] < _SOLID_SHARE * pixels}
        mingled = 2 * sum(self.beside_others[value] for value in thin) >= sum(self.pixels[value] for value in thin)
        return thin if mingled else set()

    @property
    def speckled(self) -> set[Value]:
        """The values that are mostly single pixels among other drawn values, as dithering leaves them."""
        return {value for value, pixels in self.pixels.items() if 2 * self.specks[value] > pixels}

    def share(self, value: Value) -> float:
        return self.pixels[value] / self.pixels.total()

    def __str__(self) -> str:
        shares = (f"{show_value(value)} ({100 * self.share(value):.3g}%)" for value, _ in self.pixels.most_common())
        return some(shares, 12)


def _colours_decide(layers: Sequence[Counted]) -> bool:
    """Whether palette indices mean nothing, since an encoder and not a person chose them."""
    pairs: Counter[tuple[Value, Value]] = Counter()
    for layer in layers:
        if layer.palette is not None:
            pairs.update(dict(zip(zip(as_values(layer.values), as_values(layer.palette)), layer.pixels.tolist())))
    if not pairs:
        return False
    index, colour = pairs.most_common(1)[0][0]
    elsewhere = {value for layer in layers if layer.palette is None for value in as_values(layer.values)} - {ZERO}
    palettes_differ = len({index for index, _ in pairs}) < len(pairs)
    return palettes_differ or (colour == ZERO != index) or bool(elsewhere & {c for i, c in pairs if i != c})
