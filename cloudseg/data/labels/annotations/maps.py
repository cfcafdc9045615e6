"""Bringing geometries onto an image and back: they are on the map if it is georeferenced, and else in pixels."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloudseg.data.labels.annotations.shapes import Canvas
from cloudseg.geometry.resize import Size
from cloudseg.system.errors import CloudsegError
from cloudseg.system.extras import require

_DEGREES = "OGC:CRS84"
"""Longitude and latitude, which GeoJSON's standard assumes."""
_GEOTIFF_TAGS = (33922, 34264)
_WORLD_FILES = (".tfw", ".pgw", ".jgw", ".wld")


class Grid(NamedTuple):
    """Where an image lies on the map."""

    crs: Any
    transform: Any
    size: Size


def is_georeferenced(image: Path) -> bool:
    """Whether an image is a GeoTIFF or has a world file."""
    if any(image.with_suffix(each).exists() for each in _WORLD_FILES):
        return True
    if image.suffix.lower() not in (".tif", ".tiff"):
        return False
    import tifffile

    with suppress(tifffile.TiffFileError, OSError, IndexError), tifffile.TiffFile(image) as file:
        return any(tag in file.pages.first.tags for tag in _GEOTIFF_TAGS)
    return False


def _grid_of(image: Path) -> Grid:
    rasterio = require("rasterio", f"Reading map coordinates for {image.name}", "'cloudseg[geo]'")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(image) as file:
            return Grid(file.crs, file.transform, file.shape)


class Features:
    """The geometries of one file.

    Args:
        crs: the coordinate system that the file names.
        is_shared: whether it covers several images, so that an image may have none of them.
    """

    def __init__(self, geometries: Sequence[Any], crs: str | None, is_shared: bool) -> None:
        import shapely

        self.tree = shapely.STRtree(geometries)
        self.geometries = self.tree.geometries
        self.crs = crs
        self.is_shared = is_shared
        bounds = shapely.bounds(self.geometries)
        self.may_be_degrees = not (np.abs(bounds) > [180, 90, 180, 90]).any()
        self.are_specks = not (bounds[:, 2:] - bounds[:, :2] >= 1).any() and shapely.length(self.geometries).any()

    def on(self, canvas: Canvas) -> dict[int, Any]:
        """The geometries that may touch an image, in its pixels, by their positions in the file."""
        import shapely

        if not len(self.geometries):
            return {}
        if is_georeferenced(canvas.image):
            grid = _grid_of(canvas.image)
            systems = [self.crs] if self.crs else [None, _DEGREES] if self.may_be_degrees else [None]
            found = next(filter(None, (self._from_map(crs, grid, canvas) for crs in systems)), {})
            if found or self.is_shared:
                return found
        elif self.crs or (self.may_be_degrees and self.are_specks):
            raise CloudsegError(
                f"it is in map coordinates, and {canvas.image.name} is no GeoTIFF and has no world file"
            )
        on_the_image = self.tree.query(shapely.box(0, 0, *canvas.size[::-1]))
        if self.crs or (self.may_be_degrees and self.are_specks) or not len(on_the_image):
            raise CloudsegError(f"none of its shapes lies on {canvas.image.name}; check its coordinates, and its crs")
        return dict(enumerate(self.geometries))

    def _from_map(self, crs: str | None, grid: Grid, canvas: Canvas) -> dict[int, Any]:
        """`crs` is None for the image's own."""
        import shapely

        height, width = grid.size
        outline = shapely.box(0, 0, width, height).segmentize(max(grid.size) / 8)
        on_the_map = shapely.transform(outline, lambda points: _moved(_applied(grid.transform, points), grid.crs, crs))
        scale = np.divide(canvas.size, grid.size)[::-1]

        def to_pixels(points: np.ndarray) -> np.ndarray:
            return np.asarray(_applied(~grid.transform, _moved(points, crs, grid.crs)) * scale)

        near = np.sort(self.tree.query(on_the_map))
        return dict(zip(near.tolist(), shapely.transform(self.geometries[near], to_pixels))) if len(near) else {}


def onto_the_map(geometries: Sequence[Any], image: Path) -> tuple[list[Any], str | None]:
    """Geometries in a georeferenced image's pixels, moved into its coordinate system, and that system's name."""
    import shapely

    grid = _grid_of(image)
    code = grid.crs and grid.crs.to_epsg()
    target = None if code else _DEGREES

    def moved(points: np.ndarray) -> np.ndarray:
        return _moved(_applied(grid.transform, points), grid.crs, target)

    name = f"urn:ogc:def:crs:EPSG::{code}" if code and code != 4326 else None  # Degrees need no name.
    return [shapely.transform(each, moved) for each in geometries], name


def _applied(transform: Any, points: np.ndarray) -> np.ndarray:
    matrix = np.reshape(tuple(transform)[:6], (2, 3))
    return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])


def _moved(points: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """Points in another coordinate system. If either is not known, they stay."""
    from rasterio.crs import CRS
    from rasterio.warp import transform

    if not (source and target):
        return points
    systems = [CRS.from_user_input(_by_number(each)) if isinstance(each, str) else each for each in (source, target)]
    return points if systems[0] == systems[1] else np.column_stack(transform(*systems, *points.T))


def _by_number(name: str) -> str:
    """A file's name for its coordinate system, as an EPSG code. GDAL would open any other text as a path or a URL."""
    if name.upper().endswith("CRS84"):
        return "EPSG:4326"
    if found := re.search(r"EPSG\W+(?:[\d.]+[:/])?(\d+)$", name, re.IGNORECASE):
        return f"EPSG:{found[1]}"
    raise CloudsegError(f"its crs is {name[:60]!r}; name it by its EPSG code")
