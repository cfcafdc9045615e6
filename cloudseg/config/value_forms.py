"""Checking the values of keys that may be typed in several forms, and bringing each to one form."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from cloudseg.system.errors import CloudsegError


def has_a_group(pattern: str) -> bool:
    with suppress(re.error):
        return re.compile(pattern).groups > 0
    return False


def window_from(window: Any) -> list[list[float]]:
    """`data.window` as a list of [low, high]."""
    with suppress(TypeError, ValueError):
        ranges = np.array(window, float, ndmin=2)
        if ranges.shape[1:] == (2,) and np.isfinite(ranges).all() and (ranges[:, 0] < ranges[:, 1]).all():
            return list(ranges.tolist())
    raise CloudsegError(f"data.window is [low,high], or a list with such a pair for every band, or each; got {window}.")


def bands_from(bands: Any) -> list[int]:
    positions = np.array(bands, ndmin=1)
    if positions.ndim != 1 or positions.dtype.kind not in "iu" or not 0 < len(positions) <= 128 or positions.min() < 0:
        raise CloudsegError(f"data.bands lists up to 128 bands, counted from 0, as in [3,2,1]; got {bands}.")
    return list(positions.tolist())


def axes_from(axes: Any) -> list[int]:
    chosen = [0, 1, 2] if axes == "all" else np.array(axes, ndmin=1).tolist()
    if not (chosen and all(each in (0, 1, 2) for each in chosen)):
        raise CloudsegError(f"slices.axes is 0, 1 or 2, a list of those, or all; got {axes}.")
    return sorted(set(map(int, chosen)))


def folders_from(extra: Any) -> list[str]:
    folders = extra if isinstance(extra, list) else [extra]
    if not all(isinstance(each, str | int) for each in folders):
        raise CloudsegError(f"data.extra is a folder, or a list of folders as in [A,B]; got {extra}.")
    return list(map(str, folders))


def names_from(rename: Any) -> dict[str, str]:
    if not isinstance(rename, dict) or not all(isinstance(new, str | int) and new != "" for new in rename.values()):
        raise CloudsegError(f"data.rename gives classes new names, as in {{auto:car,unsure:ignore}}; got {rename}.")
    return {str(old): str(new) for old, new in rename.items()}
