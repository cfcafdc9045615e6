"""The spacing that a microscope's TIFF file declares. Plain resolution tags are for printing, and do not count."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import tifffile
from defusedxml import ElementTree

from cloudseg.geometry.spacing import METRES, in_metres, show_length, split_unit

_Lengths = list[tuple[Any, str]]
"""Each with its unit: between slices, between rows and between columns."""


def spacing_in(file: tifffile.TiffFile, page: Any, axes: int = 2) -> Any:
    """The metres along the last two axes or all three, or else None."""
    for read in (_ome, _imagej, _aperio):
        with suppress(ArithmeticError, LookupError, SyntaxError, TypeError, ValueError):  # The pixels do without it.
            if spacing := in_metres(*zip(*read(file, page)[-axes:])):
                return spacing
    return None


def _ome(file: tifffile.TiffFile, page: Any) -> _Lengths:
    found = ElementTree.fromstring(file.ome_metadata or "<OME/>").findall(".//{*}Pixels")[0].attrib
    return [(found.get(f"PhysicalSize{axis}"), found.get(f"PhysicalSize{axis}Unit", "um")) for axis in "ZYX"]


def _imagej(file: tifffile.TiffFile, page: Any) -> _Lengths:
    found = file.imagej_metadata or {}
    down, across = (page.tags[name].value for name in ("YResolution", "XResolution"))  # Pixels in a unit, as ratios.
    lengths = found.get("spacing"), down[1] / down[0], across[1] / across[0]
    return [(length, str(found.get(f"{axis}unit", found["unit"]))) for length, axis in zip(lengths, "zyx")]


def _aperio(file: tifffile.TiffFile, page: Any) -> _Lengths:
    microns = re.findall(r"\|MPP = ([\d.]+)", page.description)[0]
    return [(None, "um"), (microns, "um"), (microns, "um")]


def as_in_imagej(spacing: Sequence[float]) -> dict[str, Any]:
    """The options with which tifffile writes an image's spacing."""
    unit = split_unit(show_length(min(spacing)))[1]
    resolution = [METRES[unit] / each for each in spacing[::-1]]
    return {"description": f"ImageJ=1.11a\nunit={unit}\n", "resolution": resolution, "resolutionunit": "NONE"}
