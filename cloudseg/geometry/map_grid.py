"""The MapGrid: where an image's pixels lie on the map, and how much ground they cover. pyproj knows the systems."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cloudseg.geometry.resize import Size
from cloudseg.geometry.spacing import Spacing, spacing_of, upright_lengths

DEGREES = "EPSG:4326"
TRUE_TO_SCALE = 0.0025
"""Where a map's lengths are this near to the ground's, as UTM's are, they are taken as they stand."""
_STEP = 0.05
"""The share of a pixel over which the ground is measured."""


class MapGrid(NamedTuple):
    """Points are (n, 2) arrays of x and y. In pixels, (0, 0) is the first pixel's corner."""

    crs: str | None
    placing: Any
    """An affine transform, or a list of control points."""
    size: Size

    @property
    def is_affine(self) -> bool:
        return not isinstance(self.placing, list)

    def to_map(self, pixels: np.ndarray) -> np.ndarray:
        if self.is_affine:
            return _applied(self.placing, pixels)
        with _by_control_points(self.placing) as transformer:
            return np.column_stack(transformer.xy(pixels[:, 1], pixels[:, 0], offset="ul"))

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        if self.is_affine:
            return _applied(~self.placing, points)
        with _by_control_points(self.placing) as transformer:
            return np.column_stack(transformer.rowcol(*points.T, op=float)[::-1])

    def wrapped(self, points: np.ndarray) -> np.ndarray:
        """Points of its own system, with any longitudes brought as near to it as whole turns bring them."""
        if not self.passes_the_date_line:
            return points
        middle = self.to_map(self.lattice(3)[[4]])[0, 0]
        return np.column_stack([(points[:, 0] - middle + 180) % 360 + middle - 180, points[:, 1]])

    @property
    def passes_the_date_line(self) -> bool:
        return bool(
            self.crs and _system(self.crs).is_geographic and np.abs(self.to_map(self.lattice(2))[:, 0]).max() > 180.001
        )

    def lattice(self, count: int) -> np.ndarray:
        """Pixels all over it, from corner to corner: `count` along each side."""
        return np.asarray(np.indices((count, count)).reshape(2, -1).T / (count - 1) * self.size[::-1])

    def against(self, other: "MapGrid") -> tuple[float, float]:
        """How many pixels it lies from another grid at most, and how much of that one its bounding box covers."""
        shares = self.lattice(5) / self.size[::-1]
        found = other.to_pixels(moved(self.to_map(self.lattice(5)), self.crs, other.crs)) / other.size[::-1]
        offset = np.nan_to_num(np.abs((found - shares) * other.size[::-1]), nan=np.inf).max()
        known = found[np.isfinite(found).all(axis=1)].clip(0, 1)
        return float(offset), float(np.ptp(known, axis=0).prod()) if len(known) else 0

    def _steps(self, pixels: np.ndarray, on_the_ground: bool) -> np.ndarray:
        """(n, 2, 2) metres: at each point, the way to the next row and the way to the next column, as columns."""
        system = _system(self.crs)
        here, *further = (self.to_map(pixels + step) for step in np.array([(0, 0), (0, _STEP), (_STEP, 0)]))
        if not (on_the_ground and (globe := system.geodetic_crs)):
            steps = [(each - here) * system.axis_info[0].unit_conversion_factor for each in further]
            return np.stack(steps, axis=2) / _STEP
        in_degrees = np.degrees(globe.axis_info[0].unit_conversion_factor)
        start, *ends = (moved(each, self.crs, globe.srs) * in_degrees for each in (here, *further))
        headings, _, metres = np.transpose([globe.get_geod().inv(*start.T, *end.T) for end in ends], (1, 2, 0))
        return np.asarray(
            np.stack([np.sin(np.radians(headings)), np.cos(np.radians(headings))], 1) * metres[:, None] / _STEP
        )

    def pixel_areas(self, pixels: np.ndarray) -> np.ndarray:
        """The square metres of ground that a pixel covers at each point. They are NaN off the globe."""
        steps = self._steps(pixels, on_the_ground=True)
        return np.abs(steps[:, 0, 0] * steps[:, 1, 1] - steps[:, 0, 1] * steps[:, 1, 0])

    @property
    def spacing(self) -> Spacing | None:
        """That on the ground, at its centre."""
        if not self.crs:
            return None
        ground, plain = (self._steps(self.lattice(3)[[4]], each)[0] for each in (True, False))
        if not np.isfinite(ground).all():
            return None
        ground, plain = upright_lengths(ground), upright_lengths(plain)
        down, across = plain if np.allclose(plain, ground, TRUE_TO_SCALE, 0) else ground
        return spacing_of(down, across, "m")


def moved(points: np.ndarray, source: str | None, target: str | None) -> np.ndarray:
    """Points in another coordinate system, or NaN where it has no place for them. If either is not known, they stay."""
    if not (way := transformer(source, target)):
        return points
    return np.nan_to_num(np.column_stack(way.transform(*points.T)), nan=np.nan, posinf=np.nan, neginf=np.nan)


@lru_cache(maxsize=64)
def transformer(source: str | None, target: str | None) -> Any:
    """pyproj's, or None if the systems are the same, or one is not known or is tied to no globe."""
    from pyproj import Transformer

    if not (source and target and is_on_a_globe(source) and is_on_a_globe(target)):
        return None
    systems = _system(source), _system(target)
    return (
        None
        if systems[0].equals(systems[1], ignore_axis_order=True)
        else Transformer.from_crs(*systems, always_xy=True)
    )


def is_on_a_globe(crs: str | None) -> bool:
    return bool(crs and _system(crs).geodetic_crs)


@lru_cache(maxsize=64)
def _system(crs: str) -> Any:
    from pyproj import CRS

    return CRS(crs).to_2d()


def _applied(transform: Any, points: np.ndarray) -> np.ndarray:
    matrix = np.reshape(tuple(transform)[:6], (2, 3))
    return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])


def _by_control_points(points: list[Any]) -> Any:
    """GDAL fits a curve to six points or more, and fails if they lie in two rows. Those get a plane."""
    from rasterio.transform import AffineTransformer, GCPTransformer, from_gcps

    lines = min(len({each.row for each in points}), len({each.col for each in points}))
    return GCPTransformer(points) if lines > 2 else AffineTransformer(from_gcps(points))
