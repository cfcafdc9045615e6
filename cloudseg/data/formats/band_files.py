"""Images that are folders, with a .npy file for each band, as in Google's contrails."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from cloudseg.data.formats.arrays import load_array
from cloudseg.data.formats.stored import Header, check_size
from cloudseg.system.errors import CloudsegError

_MINUS = " - "


def files_of(folder: Path, bands: Sequence[str]) -> list[Path]:
    """A band is a file's name without .npy, or the difference of two, as "band_15 - band_14"."""
    return [folder / f"{name}.npy" for name in dict.fromkeys(name for band in bands for name in band.split(_MINUS))]


def folders_with_bands(top: Path, bands: Sequence[str]) -> dict[str, Path]:
    """The folders at or below `top` that have any of the files, by their paths from there."""
    wanted = {file.name for file in files_of(top, bands)}
    folders = sorted(Path(folder) for folder, _, names in os.walk(top, followlinks=True) if wanted.intersection(names))
    return {each.relative_to(top).as_posix() if each != top else top.absolute().name: each for each in folders}


def plane_of(path: Path, frame: int | None) -> np.ndarray:
    """A file's (H, W) values, or one frame of its (H, W, frames). They are mapped, and not yet read."""
    if not path.is_file():
        raise CloudsegError(f"{path}: it is missing")
    values = load_array(path, "")
    frames = values.shape[2] if values.ndim == 3 else 1
    if values.ndim not in (2, 3) or values.dtype.kind not in "biuf" or not values.size:
        raise CloudsegError(f"{path}: it is {values.dtype} {values.shape}, and not (height, width[, frames]) numbers")
    if frames > 1 and (frame is None or frame >= frames):
        raise CloudsegError(f"{path}: it has {frames} frames; choose one with data.band_frame, counted from 0")
    check_size(path, values.shape[:2])
    return values.reshape(*values.shape[:2], frames)[..., frame if frames > 1 else 0]


def read_header(folder: Path, bands: Sequence[str], frame: int | None) -> Header:
    sizes = {plane_of(file, frame).shape for file in files_of(folder, bands)}
    if len(sizes) > 1:
        raise CloudsegError(f"{folder}: its bands differ in size; resample them to one")
    return Header(sizes.pop(), len(bands), "float32")


def read_bands(folder: Path, bands: Sequence[str], frame: int | None) -> np.ndarray:
    """float32 (H, W, bands)."""
    read_header(folder, bands, frame)
    plane = cache(lambda name: plane_of(folder / f"{name}.npy", frame).astype(np.float32))
    terms = (band.split(_MINUS) for band in bands)
    return np.dstack([plane(first) - sum(map(plane, rest)) for first, *rest in terms])
