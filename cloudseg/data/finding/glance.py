"""A glance at a few files of a series, to tell masks from photos, and one annotation format from another."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from cloudseg.data.formats.arrays import ANY_ARRAY
from cloudseg.data.formats.images import open_raster, read_header, read_image
from cloudseg.geometry.resize import METHODS, Size
from cloudseg.system.digests import stamp_of
from cloudseg.system.errors import CloudsegError
from cloudseg.system.sampling import spread

T = TypeVar("T")
_ENDS = 1 << 15
_ROWS = 96
_SIDE = 128
_SCENE_SIDE = 2000
_SCENE_ROWS = 12


class Glance(NamedTuple):
    """What a picture looks like."""

    size: Size
    is_mask: bool | None
    """None for a picture of one colour."""
    levels: int
    drawn: np.ndarray
    """A small map of the pixels that are unlike its darkest."""


def fullest(paths: Sequence[Path], count: int) -> list[Path]:
    """Some of the largest files. Those are the least likely to be empty."""
    return sorted(spread(paths, 8 * count), key=lambda path: -path.stat().st_size if path.exists() else 0)[:count]


def glance_at(path: Path) -> Glance | None:
    """It is None for a file that cannot be read."""
    return _glance(path, stamp_of(path))


@lru_cache(maxsize=1024)
def _glance(path: Path, stamp: object) -> Glance | None:
    try:
        size = (header := read_header(path, ANY_ARRAY)).size
        pixels = (
            _some_rows(path) if header.is_too_large else read_image(path, 4 if min(size) > 2000 else 1, array=ANY_ARRAY)
        )
    except CloudsegError:
        return None
    weights = 257.0 ** np.arange(min(3, pixels.shape[2]))
    rows = np.nan_to_num(pixels[:: max(1, len(pixels) // _ROWS), :, :3].astype(float))
    values, counts = np.unique(codes := rows @ weights, return_counts=True)
    small = (
        np.nan_to_num(METHODS["nearest"].shrink(pixels[..., :3], (_SIDE, _SIDE)).astype(float))
        .reshape(_SIDE, _SIDE, -1)
        .max(axis=2)
    )
    drawn = small > small.min() + (np.ptp(small) / 2 if len(values) > 32 else 0)
    if len(values) == 1:
        return Glance(size, None, 1, drawn)
    off_the_ground = codes[:, 1:] != values[counts.argmax()]
    is_flat = (codes[:, 1:] == codes[:, :-1])[off_the_ground].sum() > 0.7 * off_the_ground.sum()
    is_mask = len(values) <= 16 or is_flat or _has_two_tones(rows.max(axis=2))
    return Glance(size, bool(is_mask), len(values), drawn)


def _some_rows(path: Path) -> np.ndarray:
    raster = open_raster(path, at_least=(_SCENE_SIDE, _SCENE_SIDE))
    step = raster.size[0] // _SCENE_ROWS + 1
    return np.concatenate([rows.copy() for rows in raster.rows(range(step // 2, raster.size[0], step))])


def _has_two_tones(grey: np.ndarray) -> bool:
    """Whether a picture is black and white but for its edges, as a mask is after JPEG or a blur."""
    shares = (grey - grey.min()) / (np.ptp(grey) or 1)
    dark, light = np.mean(shares < 0.1), np.mean(shares > 0.9)
    return bool(dark + light > 0.9 and light > 0.6 * np.mean(shares > 0.5) and dark > 0.6 * np.mean(shares < 0.5))


def are_masks(paths: Sequence[Path]) -> bool | None:
    """What most of a few of these pictures look like. None if they are blank or unreadable."""
    votes = [each.is_mask for each in map(glance_at, fullest(paths, 3)) if each and each.is_mask is not None]
    return 2 * sum(votes) > len(votes) if votes else None


def ends_of(path: Path) -> str:
    """The start and the end of a file, as far as they are ASCII."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(_ENDS)
        file.seek(max(file.seek(0, os.SEEK_END) - _ENDS, _ENDS))
        return (start + file.read()).replace(b"\0", b"").decode("ascii", "ignore")
    return ""
