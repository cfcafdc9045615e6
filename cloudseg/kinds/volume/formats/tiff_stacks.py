"""TIFF files whose pages are slices, and telling those from files whose pages are bands or classes."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from cloudseg.data.formats import tiff
from cloudseg.data.formats.stored import decoding
from cloudseg.data.formats.tiff_spacing import spacing_in
from cloudseg.kinds.volume.formats.stored import StoredVolume, millimetres
from cloudseg.system.errors import CloudsegError

_FEW_PAGES = 4
_FEW_BANDS = 16


class Pages(NamedTuple):
    """What a file holds, if it is taken as a volume."""

    depth: int
    are_slices: bool
    """Whether its metadata say so."""
    bands: int
    """How many bands it has if it is taken as an image, where its metadata or its shape allow that."""


def _axes_of(series: Any) -> tuple[list[int], list[int]]:
    """The axes that are slices, and those that are channels. Without a Z axis, channels stand in for it."""
    axes = series.axes
    further = [at for at, name in enumerate(axes) if name not in "YXS"]
    channels = [at for at in further if axes[at] == "C" and len(further) > 1]
    return [at for at in further if at not in channels], [
        *channels,
        *(at for at, name in enumerate(axes) if name == "S"),
    ]


def _count(file: tifffile.TiffFile) -> int:
    return sum(math.prod(each.shape[at] for at in _axes_of(each)[0]) for each in tiff.alike(file))


def pages_of(path: Path) -> Pages:
    with decoding(path), tifffile.TiffFile(path) as file:
        series = tiff.main_series(file)
        axis = tiff.bands_axis(series)
        return Pages(_count(file), "Z" in series.axes, 0 if axis is None else series.shape[axis])


def are_slices(files: Sequence[Pages], classes: int) -> bool:
    """Whether the pages of some images, whose masks have as many, are slices. `classes` is how many were named."""
    counts = {each.bands or each.depth for each in files}
    if all(each.are_slices for each in files) or len(counts) > 1:
        return True
    (count,) = counts
    return count != classes and count > (_FEW_BANDS if files[0].bands else _FEW_PAGES)


def open_file(path: Path) -> StoredVolume:
    with tiff.complaints() as heard, tifffile.TiffFile(path) as file:
        series = tiff.main_series(file)
        slices, channels = _axes_of(series)
        if len(slices) > 1:
            raise CloudsegError(f"{path}: its axes are {series.axes}; save one volume a file")
        shape = _count(file), series.keyframe.imagelength, series.keyframe.imagewidth
        bands, spacing = (
            math.prod(series.shape[at] for at in channels),
            millimetres(spacing_in(file, series.keyframe, 3)),
        )
    if lost := [each for each in heard if re.search(r"page offset|offset to first|corrupt|failed", each)]:
        raise ValueError(lost[0])  # tifffile gives the pages that it can reach, and only logs the rest.

    def arranged(part: Any) -> np.ndarray:
        slices, channels = _axes_of(part)
        values = tiff.decoded(part, part.pages).transpose(*slices, *map(part.axes.index, "YX"), *channels)
        return values.reshape(-1, *shape[1:], bands)

    def load() -> np.ndarray:
        with tifffile.TiffFile(path) as file:
            parts = list(map(arranged, tiff.alike(file)))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    return StoredVolume(path, shape, bands, series.dtype.name, load, spacing)


def write(file: Any, values: np.ndarray, like: StoredVolume) -> None:
    """Write whole numbers as a stack that ImageJ opens, with the spacing of another volume."""
    metadata: dict[str, Any] = {"axes": "ZYX"}
    resolution = None
    if like.spacing:
        metadata |= {"spacing": like.spacing[0], "unit": "mm"}
        resolution = 1 / like.spacing[2], 1 / like.spacing[1]
    is_narrow = values.itemsize <= 2  # ImageJ has no type for the numbers of over 65,535 objects.
    tifffile.imwrite(file, values, imagej=is_narrow, compression="zlib", resolution=resolution, metadata=metadata)
