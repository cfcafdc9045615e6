"""The pixel spacing that a TIFF file declares. Plain resolution tags are for printing, and do not count."""

import math
import re
from contextlib import suppress
from typing import Any

import tifffile
from defusedxml import ElementTree

from cloudseg.geometry.spacing import Spacing, spacing_of

_PROJECTED, _GEOGRAPHIC = 1, 2
_LINEAR_UNITS = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
"""The metres in each of EPSG's units: metre, foot and US survey foot."""
_METRES_A_DEGREE = 111_320


def spacing_in(file: tifffile.TiffFile, page: Any) -> Spacing | None:
    for read in (_geotiff, _ome, _imagej, _aperio):
        with suppress(ArithmeticError, LookupError, SyntaxError, TypeError, ValueError):  # The pixels do without it.
            if spacing := read(file, page):
                return spacing
    return None


def _geotiff(file: tifffile.TiffFile, page: Any) -> Spacing | None:
    tags = page.geotiff_tags or {}
    if matrix := tags.get("ModelTransformation"):
        across, down = (math.hypot(matrix[0][axis], matrix[1][axis]) for axis in (0, 1))
        latitude = matrix[1][3]
    else:
        across, down = map(abs, tags["ModelPixelScale"][:2])
        latitude = tags["ModelTiepoint"][4]
    if tags["GTModelTypeGeoKey"] == _GEOGRAPHIC:
        return spacing_of(down * _METRES_A_DEGREE, across * _METRES_A_DEGREE * math.cos(math.radians(latitude)), "m")
    metres = _LINEAR_UNITS[tags.get("ProjLinearUnitsGeoKey", 9001)]
    return spacing_of(down * metres, across * metres, "m") if tags["GTModelTypeGeoKey"] == _PROJECTED else None


def ome_pixels(file: tifffile.TiffFile) -> dict[str, str]:
    """The attributes of the first image in OME's XML."""
    pixels = ElementTree.fromstring(file.ome_metadata or "<OME/>").findall(".//{*}Pixels")
    return dict(pixels[0].attrib)


def _ome(file: tifffile.TiffFile, page: Any) -> Spacing | None:
    found = ome_pixels(file)
    return spacing_of(found["PhysicalSizeY"], found["PhysicalSizeX"], found.get("PhysicalSizeXUnit", "um"))


def _imagej(file: tifffile.TiffFile, page: Any) -> Spacing | None:
    down, across = (page.tags[name].value for name in ("YResolution", "XResolution"))  # Pixels in a unit, as ratios.
    return spacing_of(down[1] / down[0], across[1] / across[0], str((file.imagej_metadata or {})["unit"]))


def _aperio(file: tifffile.TiffFile, page: Any) -> Spacing | None:
    microns = re.findall(r"\|MPP = ([\d.]+)", page.description)[0]
    return spacing_of(microns, microns, "um")
