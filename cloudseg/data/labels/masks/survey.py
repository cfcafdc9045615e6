"""The Survey: which values occur in a data set's masks, and where. It is all that `mask_rules` looks at."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cloudseg.config.mask_values import ZERO, Value, show_value
from cloudseg.data.formats.masks import Layer
from cloudseg.system.errors import CloudsegError, some

_JPEG_SPREAD = 64
"""Flat areas of a JPEG that are nearer than this were drawn in one colour."""
_PICTURE_VALUES = 64


class Counted(NamedTuple):
    """The values of one layer of one file."""

    values: np.ndarray
    """(n, 3)"""
    palette: np.ndarray | None
    pixels: np.ndarray
    solid: np.ndarray
    """How many of each value's pixels are like all their neighbours."""
    lossy: bool

    @staticmethod
    def of(layer: Layer, path: Path) -> "Counted":
        codes = layer.codes
        pixels = np.bincount(codes.ravel())
        solid = pixels - np.bincount(codes[~layer.solid()], minlength=len(pixels))
        if len(pixels) > _PICTURE_VALUES and solid.sum() < codes.size / 4:
            raise CloudsegError(f"{path}: it has {len(pixels):,} grey levels or colours, like a picture; threshold it")
        if not layer.lossy:
            return Counted(layer.values, layer.palette, pixels, solid, False)
        # A JPEG has a cloud of values round each true one. Its flat areas tell those, or its peak if it has thin lines.
        peak = layer.values.sum(axis=1).argmax()
        flat = layer.values[solid > 0]
        if not len(flat) or np.abs(flat - layer.values[peak]).max(axis=1).min() > 127:
            solid[peak] = pixels[peak]
        anchors, counts = _clusters(layer.values[solid > 0], solid[solid > 0])
        if 0 < layer.values.max() < _JPEG_SPREAD / 2:
            raise CloudsegError(f"{path}: JPEG cannot keep small mask values; save masks as PNG")
        return Counted(anchors, None, counts, counts, True)


def _clusters(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The commonest value of each cloud, and the cloud's count. Near black or full strength means just that."""
    anchors = []
    totals = []
    while len(values):
        anchor = values[counts.argmax()]
        near = np.abs(values - anchor).max(axis=1) < _JPEG_SPREAD
        anchors.append(np.select([anchor < _JPEG_SPREAD / 4, anchor > 255 - _JPEG_SPREAD / 2], [0, 255], anchor))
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
    files: list[set[Value]] = field(default_factory=list)
    """The values in each file."""
    colours: dict[Value, Value] = field(default_factory=dict)
    """The colour of each palette index."""

    @staticmethod
    def of(place: object, layers: Sequence[Counted], colours_named: bool) -> "Survey":
        survey = Survey(place, colours_named or _colours_decide(layers), any(layer.lossy for layer in layers))
        for layer in layers:
            values = as_values(layer.palette if survey.by_colour and layer.palette is not None else layer.values)
            for value, pixels, solid in zip(values, layer.pixels.tolist(), layer.solid.tolist()):
                value = survey._known(value) if layer.lossy else value
                survey.pixels[value] += pixels
                survey.solid[value] += solid
            survey.files.append(set(values))
            if layer.palette is not None and not survey.by_colour:
                survey.colours.update(zip(values, as_values(layer.palette)))
        return survey

    def _known(self, value: Value) -> Value:
        """The value that an earlier file has for the same cloud."""
        return next((each for each in self.pixels if np.abs(np.subtract(each, value)).max() < _JPEG_SPREAD), value)

    @cached_property
    def soft(self) -> set[Value]:
        """The values that lie only along edges. A blur leaves them, but so does a class that is drawn in thin lines."""
        return {value for value, pixels in self.pixels.items() if self.solid[value] < 0.02 * pixels}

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
