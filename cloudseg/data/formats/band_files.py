"""Images that are folders with a file for each band: .npy as in Google's contrails, or pictures as in Vesuvius."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from cloudseg.data.formats import images
from cloudseg.data.formats.arrays import ARRAY_SUFFIXES, array_of, loaded_array
from cloudseg.data.formats.raster import ArrayRaster, Raster
from cloudseg.data.formats.stored import Header, check_size
from cloudseg.geometry.resize import Size, show_size
from cloudseg.geometry.tiles import Window
from cloudseg.system.errors import CloudsegError

_MINUS = " - "


def is_picture(name: str) -> bool:
    return Path(name).suffix.lower() in images.SUFFIXES - ARRAY_SUFFIXES


def file_of(folder: Path, name: str) -> Path:
    return folder / (name if is_picture(name) else f"{name}.npy")


def files_of(folder: Path, bands: Sequence[str]) -> list[Path]:
    """A band is a picture's path, an array's name without .npy, or a difference, as "band_15 - band_14"."""
    return [file_of(folder, name) for name in dict.fromkeys(name for band in bands for name in band.split(_MINUS))]


def folders_with_bands(top: Path, bands: Sequence[str]) -> dict[str, Path]:
    """The folders at or below `top` that have any of the files, by their paths from there."""
    wanted = files_of(Path(), bands)
    folders = sorted(
        Path(folder)
        for folder, inner, names in os.walk(top, followlinks=True)
        if any(file.parts[0] in (*inner, *names) and (folder / file).exists() for file in wanted)
    )
    return {each.relative_to(top).as_posix() if each != top else top.absolute().name: each for each in folders}


def plane_of(path: Path, frame: int | None) -> np.ndarray:
    """An array's (H, W) values, or one frame of its (H, W, frames). They are mapped, and not yet read."""
    values = loaded_array(path, array_of(path, None))
    frames = values.shape[2] if values.ndim == 3 else 1
    if values.ndim not in (2, 3) or values.dtype.kind not in "biuf" or not values.size:
        raise CloudsegError(f"{path}: it is {values.dtype} {values.shape}, and not (height, width[, frames]) numbers")
    if frames > 1 and (frame is None or frame >= frames):
        raise CloudsegError(f"{path}: it has {frames} frames; choose one with data.band_frame, counted from 0")
    check_size(path, values.shape[:2])
    return values.reshape(*values.shape[:2], frames)[..., frame if frames > 1 else 0]


def _size_of(path: Path, frame: int | None) -> Size:
    if not path.is_file():
        raise CloudsegError(f"{path}: it is missing")
    return images.read_header(path).size if is_picture(path.name) else plane_of(path, frame).shape[:2]


def read_header(folder: Path, bands: Sequence[str], frame: int | None, valid: str | None = None) -> Header:
    """`valid` names a file that is 0 where nothing was measured."""
    files = files_of(folder, [*bands, *filter(None, [valid])])
    first, *others = (_size_of(file, frame) for file in files)
    for file, size in zip(files[1:], others):
        if size != first:
            raise CloudsegError(
                f"{folder}: its bands differ in size, as {file.name} is {show_size(size)} and {files[0].name} is "
                f"{show_size(first)}; resample them to one"
            )
    return Header(first, len(bands), "float32")


class BandRaster(Raster):
    """float32 bands, which are NaN wherever the file `valid` is 0."""

    def __init__(self, folder: Path, bands: Sequence[str], frame: int | None, valid: str | None = None) -> None:
        self.size = read_header(folder, bands, frame, valid).size

        @cache
        def raster(name: str) -> Raster:
            file = file_of(folder, name)
            return images.open_raster(file) if is_picture(name) else ArrayRaster(plane_of(file, frame)[..., None])

        self.terms = [list(map(raster, band.split(_MINUS))) for band in bands]
        self.valid = raster(valid) if valid else None
        self.chunk_rows = self.terms[0][0].chunk_rows

    def read(self, window: Window) -> np.ndarray:
        def plane(raster: Raster) -> np.ndarray:
            return raster.read(window)[..., 0].astype(np.float32)

        values = np.dstack([plane(first) - sum(map(plane, rest)) for first, *rest in self.terms])
        if self.valid:
            values[~self.valid.read(window).any(axis=2)] = np.nan
        return values
