"""Pixel spacing: how much of the world a pixel covers. It is kept in metres, and is typed with its unit."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

Spacing = tuple[float, float]
"""The metres from one row to the next, and from one column to the next."""

METRES = {"km": 1e3, "m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9}
_SPELLINGS = {"μm": "um", "micron": "um", "microns": "um", "\\u00b5m": "um", "meter": "m", "metre": "m"}


def unit_named(name: str) -> str:
    name = name.strip().casefold()
    return _SPELLINGS.get(name, name)


def split_unit(text: str) -> tuple[float, str]:
    """The number and the unit of "0.4um". Other text gives (0, "")."""
    found = re.fullmatch(r"\s*(\d{1,9}\.?\d*|\.\d+)\s*([^\W\d]+)\s*", text)
    return (float(found[1]), unit_named(found[2])) if found else (0, "")


def rounded(metres: float) -> float:
    """Six digits, which keeps the last bits of a unit's conversion out of hashes."""
    return float(f"{metres:.6g}")


def spacing_of(down: Any, across: Any, unit: str) -> Spacing | None:
    """A spacing from what a file says. It is None unless both are positive numbers, in a unit of length."""
    try:
        rows, columns = (rounded(float(each) * METRES[unit_named(unit)]) for each in (down, across))
    except (KeyError, TypeError, ValueError):
        return None
    return (rows, columns) if 0 < rows < math.inf and 0 < columns < math.inf else None


def show_length(metres: float) -> str:
    unit = next((name for name in ("m", "mm", "um") if metres >= 0.05 * METRES[name]), "nm")
    return f"{np.format_float_positional(rounded(metres / METRES[unit]), trim='-')}{unit}"


def voxel_from(text: str) -> tuple[float, ...] | None:
    """The metres along each axis, from text such as "3x0.8x0.8mm". Other text gives None."""
    *firsts, last = text.lower().split("x")
    unit = split_unit(last)[1]
    lengths = [split_unit(each)[0] for each in (*(each + unit for each in firsts), last)]
    is_a_voxel = len(lengths) == 3 and all(lengths) and unit in METRES
    return tuple(rounded(each * METRES[unit]) for each in lengths) if is_a_voxel else None


def show_voxel(metres: Sequence[float]) -> str:
    unit = split_unit(show_length(min(metres)))[1]
    return "x".join(np.format_float_positional(rounded(each / METRES[unit]), trim="-") for each in metres) + unit
