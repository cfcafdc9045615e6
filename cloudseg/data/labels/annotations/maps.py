"""Bringing geometries onto an image and back: they are on the map if it is georeferenced, and else in pixels."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cloudseg.data.formats.maps import MapGrid, applied, grid_of, is_georeferenced, moved
from cloudseg.data.labels.annotations.shapes import Canvas
from cloudseg.system.errors import CloudsegError

_DEGREES = "OGC:CRS84"
"""Longitude and latitude, which GeoJSON's standard assumes."""


class MapFeatures:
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
            grid = grid_of(canvas.image)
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

    def _from_map(self, crs: str | None, grid: MapGrid, canvas: Canvas) -> dict[int, Any]:
        """`crs` is None for the image's own."""
        import shapely

        height, width = grid.size
        outline = shapely.box(0, 0, width, height).segmentize(max(grid.size) / 8)
        on_the_map = shapely.transform(outline, lambda points: _moved(applied(grid.transform, points), grid.crs, crs))
        scale = np.divide(canvas.size, grid.size)[::-1]

        def to_pixels(points: np.ndarray) -> np.ndarray:
            return np.asarray(applied(~grid.transform, _moved(points, crs, grid.crs)) * scale)

        near = np.sort(self.tree.query(on_the_map))
        return dict(zip(near.tolist(), shapely.transform(self.geometries[near], to_pixels))) if len(near) else {}


def onto_the_map(geometries: Sequence[Any], grid: MapGrid) -> tuple[list[Any], str | None]:
    """Geometries in a georeferenced image's pixels, moved into its coordinate system, and that system's name."""
    import shapely

    code = grid.crs and grid.crs.to_epsg()
    target = None if code else _DEGREES

    def placed(points: np.ndarray) -> np.ndarray:
        return _moved(applied(grid.transform, points), grid.crs, target)

    name = f"urn:ogc:def:crs:EPSG::{code}" if code and code != 4326 else None  # Degrees need no name.
    return list(shapely.transform(geometries, placed)) if geometries else [], name


def _moved(points: np.ndarray, source: Any, target: Any) -> np.ndarray:
    return moved(
        points,
        *(_by_number(each) if isinstance(each, str) and source and target else each for each in (source, target)),
    )


def _by_number(name: str) -> str:
    """A file's name for its coordinate system, as an EPSG code. GDAL would open any other text as a path or a URL."""
    if name.upper().endswith("CRS84"):
        return "EPSG:4326"
    if found := re.search(r"EPSG\W+(?:[\d.]+[:/])?(\d+)$", name, re.IGNORECASE):
        return f"EPSG:{found[1]}"
    raise CloudsegError(f"its crs is {name[:60]!r}; name it by its EPSG code")
