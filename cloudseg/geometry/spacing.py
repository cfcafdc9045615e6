"""Pixel spacing: how much of the world a pixel covers. It is kept in metres, and is typed with its unit."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

Spacing = tuple[float, float]
"""The metres from one row to the next, and from one column to the next."""

METRES = {"km": 1e3, "m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9}
_IN_FILES = METRES | {"dm": 0.1, "å": 1e-10, "pm": 1e-12, "in": 0.0254, "ft": 0.3048}
_SPELLINGS = {
    r"(μ|\\u00b5|micro)(m|n|meter|metre)s?": "um",
    r"angstroms?|\\u00c5": "å",
    r"inch(es)?": "in",
    **{f"{start}met(er|re)s?": f"{start[:1]}m" for start in ("", "kilo", "centi", "milli", "nano")},
}


def unit_named(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).strip().casefold()
    return next((unit for spelling, unit in _SPELLINGS.items() if re.fullmatch(spelling, name)), name)


def in_metres(lengths: Iterable[Any], units: str | Iterable[str]) -> tuple[float, ...] | None:
    """Lengths as a header gives them, with one unit or one for each. It is None unless all are positive and known."""
    try:
        pairs = zip(lengths, repeat(units) if isinstance(units, str) else units)
        found = tuple(rounded(float(length) * _IN_FILES[unit_named(unit)]) for length, unit in pairs)
    except (KeyError, TypeError, ValueError):
        return None
    return found if all(0 < each < math.inf for each in found) else None


def upright_lengths(steps: np.ndarray) -> np.ndarray:
    """The sides of the box that has the area or the volume of a pixel, even of a sheared one.

    Each column of `steps` leads to the next pixel along one axis. The last keeps its length, and each earlier one
    counts by its distance from the later ones.
    """
    return np.abs(np.diag(np.linalg.qr(steps[:, ::-1], "r")))[::-1]


def split_unit(text: str) -> tuple[float, str]:
    """The number and the unit of "0.4um". Other text gives (0, "")."""
    found = re.fullmatch(r"\s*(\d{1,9}\.?\d*|\.\d+)\s*([^\W\d]+)\s*", text)
    return (float(found[1]), unit_named(found[2])) if found else (0, "")


def rounded(metres: float) -> float:
    """Six digits, which keeps the last bits of a unit's conversion out of hashes."""
    return float(f"{metres:.6g}")


def spacing_of(down: Any, across: Any, units: str | Iterable[str]) -> Spacing | None:
    found = in_metres((down, across), units)
    return (found[0], found[1]) if found else None


def show_length(metres: float) -> str:
    unit = next((name for name in ("m", "mm", "um") if metres >= 0.05 * METRES[name]), "nm")
    return f"{np.format_float_positional(rounded(metres / METRES[unit]), trim='-')}{unit}"


def lengths_from(text: str, axes: int) -> tuple[float, ...] | None:
    """The metres along each axis, from text such as "3x0.8x0.8mm", or "5nm" for all. Other text gives None."""
    *firsts, last = text.lower().split("x")
    unit = split_unit(last)[1]
    lengths = [split_unit(each)[0] for each in (*(each + unit for each in firsts), last)]
    return in_metres(lengths * (axes // len(lengths)), unit) if len(lengths) in (1, axes) and unit in METRES else None


def voxel_from(text: str) -> tuple[float, ...] | None:
    """`lengths_from` for text that has all three."""
    return lengths_from(text, 3) if "x" in text.lower() else None


def show_voxel(metres: Sequence[float]) -> str:
    unit = split_unit(show_length(min(metres)))[1]
    return "x".join(np.format_float_positional(rounded(each / METRES[unit]), trim="-") for each in metres) + unit
