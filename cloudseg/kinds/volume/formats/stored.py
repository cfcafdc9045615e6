"""What the readers of every volume format share: the StoredVolume, and the one orientation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloudseg.geometry.grid import MAX_VOXELS, Millimetres, Size, Turn, thick_axis
from cloudseg.geometry.resize import show_size
from cloudseg.geometry.spacing import in_metres, rounded, upright_lengths
from cloudseg.system.errors import CloudsegError
from cloudseg.system.extras import require

EXTRA = "'cloudseg[volumes]'"
ORIENTATION = ("S", "P", "L")
"""Slices go up the body, rows to its back, and columns to its left: axial slices, as radiologists see them."""
FROM_LPS = np.diag([-1, -1, 1, 1])
"""Takes DICOM's coordinates to NIfTI's."""
_MOST_DEFLATION = 1040
_DIRECTIONS = np.array([(0, 0, 1), (0, -1, 0), (-1, 0, 0)])
"""Those of `ORIENTATION`."""


class Segment(NamedTuple):
    """A class that a label file names."""

    name: str
    channel: int
    value: int


@dataclass(frozen=True, eq=False)
class StoredVolume:
    """What a file, or a series of slices, says of its volume. Its axes are (slices, rows, columns), as stored."""

    place: Path | str
    shape: Size
    channels: int
    dtype: str
    load: Callable[[], np.ndarray]
    """Decodes the values, as (*shape, channels)."""
    spacing: Millimetres | None = None
    affine: np.ndarray | None = None
    """Takes (slice, row, column, 1) to millimetres towards the right, the front and the top."""
    columns_first: bool = False
    """Whether the format's usual library shows the axes in the reverse order."""
    nifti_header: Any = None
    modality: str | None = None
    patient: str | None = None
    warnings: list[str] = field(default_factory=list)
    passed_over: Sequence[Path] = ()
    """The files of its folder that are no slices of it."""
    forms: Sequence[np.ndarray] = ()
    """Each affine that its header has. NIfTI may have two."""
    segments: Sequence[Segment] = ()
    thick_goal: int | None = None
    """The axis that its slices are turned to lie along, if they are thick, whichever way they were taken."""

    def __post_init__(self) -> None:
        if min(*self.shape, self.channels) < 1:
            raise CloudsegError(f"{self.place}: its header gives the shape {show_size(self.shape)}, so it is damaged")
        if math.prod(self.shape) * self.channels > MAX_VOXELS:
            raise CloudsegError(
                f"{self.place}: its {show_size([*self.shape, self.channels][: 3 + (self.channels > 1)])} voxels are "
                f"over the limit of {MAX_VOXELS:,}; cut it into parts"
            )
        if self.affine is not None and not (
            np.isfinite(self.affine).all() and np.linalg.matrix_rank(self.affine[:3, :3]) == 3
        ):
            raise CloudsegError(f"{self.place}: its header gives its axes no proper directions; mend its affine")

    @cached_property
    def turn(self) -> Turn:
        """What brings its axes nearest to `ORIENTATION`. An oblique volume is not resampled."""
        if self.affine is None:
            return Turn()
        tools = require("nibabel", f"{self.place}: orienting a volume", EXTRA).orientations
        goals, signs = tools.ornt_transform(tools.io_orientation(self.affine), tools.axcodes2ornt(ORIENTATION)).T
        axes = np.argsort(goals)
        thick = thick_axis(np.linalg.norm(self.affine[:3, axes], axis=0))
        if thick is not None and self.thick_goal not in (None, thick):
            pair = [thick, self.thick_goal]
            axes[pair] = axes[pair[::-1]]
            agreement = np.einsum("ij,ji->i", _DIRECTIONS, self.affine[:3, axes] * signs[axes])
            signs[axes[agreement < -1e-3]] *= -1
        return Turn(tuple(axes.tolist()), tuple(np.flatnonzero(signs[axes] < 0).tolist()))

    @property
    def turned_shape(self) -> Size:
        slices, rows, columns = (self.shape[axis] for axis in self.turn.axes)
        return slices, rows, columns

    @property
    def turned_affine(self) -> np.ndarray:
        assert self.affine is not None
        affine = self.affine[:, [*self.turn.axes, 3]]
        for axis in self.turn.flips:
            affine[:, 3] += affine[:, axis] * (self.turned_shape[axis] - 1)
            affine[:, axis] *= -1
        return affine

    def lies_on(self, other: "StoredVolume") -> bool:
        """Whether both have the same voxels, to a quarter of one, however each orders its axes."""
        if self.affine is None or other.affine is None:
            return self.shape == other.shape
        if self.turned_shape != other.turned_shape:
            return False
        corners = np.array([[*(np.multiply(ends, self.turned_shape)), 1] for ends in np.ndindex(2, 2, 2)]).T
        return bool(np.abs(np.linalg.solve(other.turned_affine, self.turned_affine @ corners) - corners).max() < 0.25)


def millimetres(metres: Sequence[float] | None) -> Millimetres | None:
    if not metres:
        return None
    slices, rows, columns = (rounded(1000 * each) for each in metres)
    return slices, rows, columns


def spacing_in(affine: np.ndarray) -> Millimetres | None:
    """Its product is a voxel's volume, even where the gantry was tilted."""
    return millimetres(in_metres(upright_lengths(affine[:3, :3]), "mm")) if np.isfinite(affine).all() else None


def check_length(path: Path, needed: int, is_deflated: bool) -> None:
    """Refuse a file that is too short for what its header claims, before any memory is taken for that."""
    if path.stat().st_size * (_MOST_DEFLATION if is_deflated else 1) < needed:
        raise CloudsegError(f"{path}: it is cut or damaged (it is too short for the {needed:,} bytes in its header)")
