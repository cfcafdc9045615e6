"""The Grid of a volume, and resampling volumes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cloudseg.geometry.resize import DownsampleMethod, Size, Tier, show_size
from cloudseg.geometry.tiles import Window
from cloudseg.system.errors import CloudsegError

Millimetres = tuple[float, float, float]
"""The distance from one voxel to the next, along each axis."""

MAX_VOXELS = 4_000_000_000
"""RLE counts in 32 bits."""
_COLUMNS = 16_384
"""OpenCV's `remap` takes no side of 32,767 or more."""


class Turn(NamedTuple):
    """How a file's axes are reordered, and which of the results are reversed, to give the one orientation."""

    axes: tuple[int, ...] = (0, 1, 2)
    flips: tuple[int, ...] = ()

    def applied(self, stored: np.ndarray) -> np.ndarray:
        """A view. Axes after the third, such as channels, stay where they are."""
        return np.flip(stored.transpose(*self.axes, *range(3, stored.ndim)), self.flips)

    def undone(self, turned: np.ndarray) -> np.ndarray:
        return np.flip(turned, self.flips).transpose(*np.argsort(self.axes), *range(3, turned.ndim))


@dataclass(frozen=True)
class Grid:
    shape: Size
    """(slices, rows, columns). It is that after the turn, as is `spacing`."""
    spacing: Millimetres | None = None
    turn: Turn = field(default_factory=Turn)
    columns_first: bool = False
    """Whether the file's usual library shows it as (x, y, z), as nibabel does."""
    slice_ids: tuple[str, ...] = ()
    """The id of each slice in the stored order, if each is a file."""

    @property
    def stored_shape(self) -> Size:
        slices, rows, columns = (self.shape[axis] for axis in np.argsort(self.turn.axes))
        return slices, rows, columns

    @property
    def steps(self) -> Millimetres:
        """The spacing, or 1 along each axis where that is not known."""
        return self.spacing or (1, 1, 1)

    def shape_at(self, tier: Tier) -> Size:
        """A tier of HxW resizes each slice, and keeps their number."""
        if tier.size:
            return self.shape[0], *tier.size
        factors = np.full(3, tier.scale or 1.0)
        if tier.spacing and self.spacing:
            factors = np.divide(self.spacing, 1000) / (tier.voxel or tier.spacing)
        slices, rows, columns = (max(1, round(each)) for each in (factors * self.shape).tolist())
        if slices * rows * columns > MAX_VOXELS:
            raise CloudsegError(
                f"resize={tier.resize} makes {show_size((slices, rows, columns))} of a {show_size(self.shape)} "
                f"volume, which is over the limit of {MAX_VOXELS:,} voxels. Check the number and its unit."
            )
        return slices, rows, columns

    def as_stored(self, plane: np.ndarray) -> np.ndarray:
        """A plane in the file's own orientation."""
        return self.turn.undone(plane)

    def as_shown(self, planes: np.ndarray) -> np.ndarray:
        """One plane or several, with axes that match the array in the user's file."""
        stored = self.turn.undone(np.moveaxis(planes.reshape(-1, *self.shape), 0, 3))
        shown = stored.T if self.columns_first else np.moveaxis(stored, 3, 0)
        return shown if planes.ndim > 3 else shown[0]

    def shown_at(self, places: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Voxels' coordinates along the three axes, as those in the array that `as_shown` gives."""
        turned = [self.shape[axis] - 1 - each if axis in self.turn.flips else each for axis, each in enumerate(places)]
        return [turned[axis] for axis in np.argsort(self.turn.axes)][:: -1 if self.columns_first else 1]

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "Grid":
        spacing = values["spacing"] and tuple(values["spacing"])
        turn = Turn(*map(tuple, values["turn"]))
        return Grid(tuple(values["shape"]), spacing, turn, values["columns_first"], tuple(values["slice_ids"]))


def thick_axis(spacing: Any) -> int | None:
    """The axis whose voxels are at least twice as long as the others, if there is one."""
    return int(np.argmax(spacing)) if max(spacing) >= 2 * np.median(spacing) else None


def resampled(voxels: np.ndarray, shape: Size, resize: Callable[[np.ndarray, Size], np.ndarray]) -> np.ndarray:
    """(slices, rows, columns, channels) at another shape. `resize` is applied within slices, and then across them."""
    channels = voxels.shape[3]
    if voxels.shape[1:3] != shape[1:]:
        source, voxels = voxels, np.empty((len(voxels), *shape[1:], channels), voxels.dtype)
        for out, image in zip(voxels, source):
            out[:] = resize(image, shape[1:])
    if len(voxels) != shape[0]:
        source = voxels.reshape(len(voxels), -1, channels)
        voxels = np.empty((shape[0], math.prod(shape[1:]), channels), voxels.dtype)
        for first in range(0, source.shape[1], _COLUMNS):
            part = np.ascontiguousarray(source[:, first : first + _COLUMNS])
            voxels[:, first : first + _COLUMNS] = resize(part, (shape[0], part.shape[1]))
    return voxels.reshape(*shape, channels)


def restored(maps: np.ndarray, shape: Size, method: DownsampleMethod) -> np.ndarray:
    """(classes, slices, rows, columns) probabilities on a method's grid, at a volume's own shape."""
    if maps.shape[1:] == shape:
        return maps
    result = np.empty((len(maps), *shape), np.uint8)
    for out, plane in zip(result, maps):
        larger = resampled(
            plane[..., None], shape, lambda image, size: method.restore(image[..., 0], size, size)[..., None]
        )
        out[:] = larger[..., 0]
    return result


def stack_at(voxels: np.ndarray, axis: int, index: int, neighbours: int, window: Window) -> np.ndarray:
    """A window of one slice, with its neighbours on each side as channels. At the ends, the last slice is repeated."""
    slices = np.moveaxis(voxels, axis, 2)[window]
    chosen = np.arange(index - neighbours, index + neighbours + 1).clip(0, voxels.shape[axis] - 1)
    return np.ascontiguousarray(slices[:, :, chosen]).reshape(*slices.shape[:2], -1)
