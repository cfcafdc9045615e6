"""Pixel spacing: how much of the world a pixel covers. It is kept in metres, and is typed with its unit."""

import math
import re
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
