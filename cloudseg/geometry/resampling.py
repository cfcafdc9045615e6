"""Resizing part of an image on the grid that a downsample method lays over all of it.

OpenCV resizes only whole images. Here an axis is resized by a sparse matrix of weights, (target, source), and a part
takes some of that matrix's rows. The result is within one grey level of the whole image's.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from cloudseg.geometry.bands import BAND_PIXELS, Rows
from cloudseg.geometry.regions import Box
from cloudseg.geometry.resize import DownsampleMethod, Filter, Size, centres
from cloudseg.geometry.tiles import bands_of
from cloudseg.system.errors import CloudsegError
from cloudseg.system.threads import few_cores, parallel_map

_REACH = 5
"""No filter looks further than this beyond the pixels that a target pixel covers."""


def check_by_window(method: DownsampleMethod) -> None:
    if type(method).shrink not in (Filter.shrink, DownsampleMethod.shrink):
        raise CloudsegError(
            f"{type(method).__name__}.shrink takes whole images, and these are read by window. Use downsample=area."
        )


def shrunk_bands(bands: Iterable[np.ndarray], size: Size, target: Size, method: DownsampleMethod) -> Iterator[Any]:
    """An image of `size` that comes in uint8 bands of (rows, W, channels), as bands of it at the size `target`."""
    if size == target:
        return iter(bands)
    check_by_window(method)
    rows = Rows(bands)
    parts = bands_of(target, BAND_PIXELS // 2 * math.prod(target) // math.prod(size))
    if not isinstance(method, Filter):
        down, across = map(method.points, size, target)
        return (rows.between(at[0], at[-1] + 1)[at - at[0]].take(across, axis=1) for at in (down[p] for p in parts))
    weights = _filter_weights(method, size[0], target[0])

    def shrink(item: tuple[Any, np.ndarray]) -> np.ndarray:
        own, pixels = item
        flat = own @ pixels.reshape(len(pixels), -1).astype(np.float32)
        narrow = method.shrink(flat.reshape(len(flat), size[1], -1), (len(flat), target[1]))
        return np.asarray(np.rint(narrow).clip(0, 255), np.uint8)

    inputs = ((own, rows.between(*span)) for own, span in (_narrowed(weights[part]) for part in parts))
    return parallel_map(shrink, inputs, few_cores(), few_cores())


def _filter_weights(method: Filter, source: int, target: int) -> Any:
    """The filter's own weights. They are its response to combs whose teeth are further apart than it reaches."""
    reach = _REACH + (math.ceil(source / target / 2) if method.interpolation == cv2.INTER_AREA else 0)
    period = 2 * reach + 1
    near = centres(source, target)[:, None] + np.arange(-reach, reach + 1)
    combs = ((np.arange(source) % period == phase).astype(np.float32)[:, None, None] for phase in range(period))
    responses = np.column_stack([method.shrink(comb, (target, 1)).ravel() for comb in combs])
    values = np.take_along_axis(responses, near % period, axis=1) * ((near >= 0) & (near < source))
    return _matrix(values, near.clip(0, source - 1), source)


def _matrix(values: np.ndarray, columns: np.ndarray, source: int) -> Any:
    from scipy.sparse import csr_matrix

    rows = np.arange(len(values)).repeat(values.shape[1])
    matrix = csr_matrix((values.ravel(), (rows, columns.ravel())), (len(values), source), np.float32)
    matrix.eliminate_zeros()
    return matrix


def _narrowed(weights: Any) -> tuple[Any, tuple[int, int]]:
    """Some rows of weights without the columns that they have no use for, and the span of those that are left."""
    first, stop = int(weights.indices.min()), int(weights.indices.max()) + 1
    return weights[:, first:stop], (first, stop)


@dataclass(frozen=True)
class WayBack:
    """Takes parts of a prediction from the size `tier` to the size `target`. The image's own size is `source`."""

    method: DownsampleMethod
    source: Size
    tier: Size
    target: Size

    @cached_property
    def _weights(self) -> list[Any]:
        return list(map(self._axis, self.source, self.tier, self.target))

    def _axis(self, source: int, tier: int, target: int) -> Any:
        is_centred = type(self.method).points is DownsampleMethod.points
        known = (np.arange(tier) + 0.5) * source / tier if is_centred else self.method.points(source, tier) + 0.5
        places = np.interp((np.arange(target) + 0.5) * source / target, known, np.arange(tier))
        share, before = np.modf(places)
        neighbours = np.column_stack([before, np.minimum(before + 1, tier - 1)]).astype(int)
        return _matrix(np.column_stack([1 - share, share]), neighbours, tier)

    def _part(self, box: Box) -> list[tuple[Any, tuple[int, int]]]:
        return [_narrowed(weights[part]) for weights, part in zip(self._weights, box.window)]

    def needs(self, box: Box) -> Box:
        """The pixels at the tier that a box of the target is made from."""
        if self.source == self.tier == self.target:
            return box
        (_, (top, bottom)), (_, (left, right)) = self._part(box)
        return Box(top, left, bottom, right)

    def restore(self, maps: np.ndarray, box: Box) -> np.ndarray:
        """A box of the target, from uint8 (planes, rows, columns) of what it `needs`."""
        if self.source == self.tier == self.target:
            return np.ascontiguousarray(maps)
        (down, _), (across, _) = self._part(box)
        restored = np.zeros((len(maps), *box.size), np.uint8)
        for out, plane in zip(restored, maps):
            if plane.any():
                cv2.convertScaleAbs(down @ cv2.transpose(across @ cv2.transpose(plane).astype(np.float32)), out)
        return restored
