"""Volumes in files of arrays: HDF5, MATLAB and NumPy."""

from pathlib import Path

import numpy as np

from cloudseg.data.formats import matlab
from cloudseg.data.formats.arrays import array_of, likely_arrays, loaded_array
from cloudseg.geometry.resize import show_size
from cloudseg.kinds.volume.formats.stored import StoredVolume, millimetres
from cloudseg.system.errors import CloudsegError

FEW_BANDS = 4
"""An axis that is no longer holds colours or channels, and no slices."""


def depth_of(path: Path, is_mask: bool) -> int:
    """How many slices a file has at least, or 0 if no array of its role can be a volume."""
    shapes = [sorted(each.shape)[-3:] for each in likely_arrays(path, is_mask) if len(each.shape) in (3, 4)]
    return max((shape[0] for shape in shapes if shape[0] > FEW_BANDS), default=0)


def open_file(path: Path, name: str | None, is_mask: bool) -> StoredVolume:
    """Slices lie along the first axis, and in MATLAB along the last. Channels lie along the shorter outer one."""
    array = array_of(path, name, is_mask)
    if len(array.shape) not in (3, 4):
        raise CloudsegError(f"{path}: its array is {show_size(array.shape)}, and a volume has 3 axes and any channels")
    shape = (*array.shape, 1)[:4]
    space = [1, 2, 3] if shape[0] < shape[3] else [0, 1, 2]
    is_matlab = path.suffix.lower() in matlab.SUFFIXES
    order = [*space[:: -1 if is_matlab else 1], *{0, 3}.difference(space)]
    slices, rows, columns, channels = (shape[axis] for axis in order)

    def load() -> np.ndarray:
        values = loaded_array(path, array).reshape(shape).transpose(order)
        return values.view(np.uint8) if values.dtype == bool else values

    spacing = millimetres(array.spacing) if array.spacing and len(array.spacing) == 3 else None
    return StoredVolume(
        path, (slices, rows, columns), channels, array.dtype.name, load, spacing, columns_first=is_matlab
    )
