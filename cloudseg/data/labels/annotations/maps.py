"""Bringing geometries onto an image and back: they are on the map if it is georeferenced, and else in pixels."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from cloudseg.data.formats.images import grid_of
from cloudseg.data.labels.annotations.shapes import Canvas
from cloudseg.geometry.map_grid import DEGREES, MapGrid, moved, transformer
from cloudseg.system.errors import CloudsegError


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
        if grid := grid_of(canvas.image):
            unnamed = [DEGREES, None] if self.may_be_degrees else [None]
            systems = [crs_named(self.crs)] if self.crs else unnamed
            found = next(filter(None, (self._from_map(crs, grid, canvas) for crs in systems)), {})
            if found or self.is_shared:
                return found
        elif self.crs or (self.may_be_degrees and self.are_specks):
            raise CloudsegError(
                f"it is in map coordinates, and {canvas.image.name} is no GeoTIFF, and has no world file or .aux.xml"
            )
        on_the_image = self.tree.query(shapely.box(0, 0, *canvas.size[::-1]))
        if self.crs or (self.may_be_degrees and self.are_specks) or not len(on_the_image):
            raise CloudsegError(f"none of its shapes lies on {canvas.image.name}; check its coordinates, and its crs")
        return dict(enumerate(self.geometries))

    def _from_map(self, crs: str | None, grid: MapGrid, canvas: Canvas) -> dict[int, Any]:
        """`crs` is None for the image's own."""
        import shapely

        near = self._near(crs, grid)
        in_its_system = _transformed(self.geometries[near], lambda points: grid.wrapped(moved(points, crs, grid.crs)))
        scale = np.divide(canvas.size, grid.size)[::-1]
        placed = _transformed(in_its_system, lambda points: grid.to_pixels(points) * scale)
        touches = shapely.intersects(shapely.envelope(placed), shapely.box(0, 0, *canvas.size[::-1]))
        return dict(zip(near[touches].tolist(), placed[touches]))

    def _near(self, crs: str | None, grid: MapGrid) -> np.ndarray:
        """The positions of the geometries that may touch an image, even one with a pole or the date line on it."""
        import shapely

        if grid.passes_the_date_line:
            return np.arange(len(self.geometries))
        points = grid.to_map(grid.lattice(9))
        (west, south), (east, north) = points.min(axis=0), points.max(axis=0)
        if way := transformer(grid.crs, crs):
            if np.isnan(moved(points, grid.crs, crs)).any():
                return np.arange(len(self.geometries))
            west, south, east, north = way.transform_bounds(west, south, east, north)
        spans = [(west, east)] if west <= east else [(west, 180), (-180, east)]
        return np.unique(self.tree.query([shapely.box(left, south, right, north) for left, right in spans])[1])


def onto_the_map(geometries: Sequence[Any], grid: MapGrid, crs: str) -> list[Any]:
    """Geometries in a georeferenced image's pixels, moved into a coordinate system as RFC 7946 wants them."""
    import shapely
    from rasterio.warp import transform_geom
    from shapely.ops import orient

    own = _transformed(geometries, grid.to_map)
    placed = _transformed(own, lambda points: moved(points, grid.crs, crs))
    if crs == DEGREES and grid.passes_the_date_line:
        placed = np.array(list(map(_within_180, own)), object)
    elif crs == DEGREES and transformer(grid.crs, crs):
        west, _, east, _ = shapely.bounds(placed).T
        for at in np.flatnonzero(east - west > 180):  # GDAL cuts them at the date line, and closes them round a pole.
            if np.isfinite(moved(shapely.get_coordinates(own[at]), grid.crs, crs)).all():
                placed[at] = shapely.geometry.shape(transform_geom(grid.crs, crs, own[at].__geo_interface__))
    return list(map(orient, placed))


def _within_180(geometry: Any) -> Any:
    import shapely
    from shapely.affinity import translate

    sides = (translate(geometry, turn).intersection(shapely.box(-180, -90, 180, 90)) for turn in (-360, 0, 360))
    parts = [part for side in sides for part in shapely.get_parts(side) if part.area]
    return parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)


def _transformed(geometries: Any, move: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Geometries with their points moved. Those that `move` has no place for, as off the globe, are dropped."""
    import shapely

    points, owners = shapely.get_coordinates(geometries, return_index=True)
    points = move(points) if len(points) else points
    is_lost = np.isin(np.arange(len(geometries)), owners[np.isnan(points).any(axis=1)])
    result = shapely.set_coordinates(np.array(geometries, object), np.nan_to_num(points))
    for at in np.flatnonzero(is_lost):
        parts = [each for each in shapely.get_parts(geometries[at]) if each.geom_type == "Polygon"]
        rings = [[move(np.asarray(ring.coords)[:, :2]) for ring in shapely.get_rings(each)] for each in parts]
        kept = [[ring[~np.isnan(ring).any(axis=1)] for ring in each] for each in rings]
        result[at] = shapely.MultiPolygon(
            [(shell, [each for each in holes if len(each) > 3]) for shell, *holes in kept if len(shell) > 3]
        )
    return result


def crs_named(name: str) -> str:
    """A typed name for a coordinate system, as an EPSG code. GDAL would open any other text as a path or a URL."""
    if name.upper().endswith("CRS84"):
        return DEGREES
    found = re.search(r"(?:^|EPSG\W+(?:[\d.]+[:/])?)(\d+)$", name.strip(), re.IGNORECASE)
    if not (found and _is_known(found[1])):
        raise CloudsegError(f"the crs {name[:60]!r} is not known; name it by its EPSG code, as EPSG:32633")
    return f"EPSG:{found[1]}"


@cache
def _is_known(code: str) -> bool:
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    with suppress(CRSError):
        return bool(CRS.from_epsg(code))
    return False
