"""Filling polygons. Each function gives RLE edges that go down columns, and none draws a whole image.

Points are (x, y) in pixels. Tools disagree on which pixels a polygon's border takes, so there is a function for each
convention.
"""

from collections.abc import Callable, Iterable
from typing import Any

import cv2
import numpy as np

from cloudseg.geometry import rle
from cloudseg.geometry.resize import Size

_CIRCLE_POINTS = 256
_LINE_POINTS = 32


def fill_centres(rings: Iterable[np.ndarray], size: Size) -> np.ndarray:
    """The pixels whose centres lie inside, where (0, 0) is the first pixel's corner. GDAL and QuPath fill so.

    A ring that lies inside another is a hole.
    """
    height, width = size
    sides = np.concatenate([np.zeros((0, 4)), *(np.hstack([ring, np.roll(ring, -1, axis=0)]) for ring in rings)])
    # Each side crosses the centre lines of a range of columns.
    ranges = np.ceil(np.sort(sides[:, ::2], axis=1) - 0.5).clip(0, width).astype(np.int64)
    columns = rle.pixels(ranges.ravel())
    x0, y0, x1, y1 = sides.repeat(ranges[:, 1] - ranges[:, 0], axis=0).T
    rows = np.ceil(y0 + (columns + 0.5 - x0) * (y1 - y0) / (x1 - x0) - 0.5).clip(0, height).astype(np.int64)
    crossings, counts = np.unique(columns * height + rows, return_counts=True)
    return np.asarray(crossings[counts % 2 == 1])


def fill_geometry(geometry: Any, size: Size) -> np.ndarray:
    """`fill_centres` for a shapely geometry. Its points and lines cover nothing."""
    if hasattr(geometry, "geoms"):
        return rle.union([fill_geometry(part, size) for part in geometry.geoms])
    if geometry.geom_type != "Polygon" or geometry.is_empty:
        return rle.NO_EDGES
    return fill_centres([np.asarray(ring.coords)[:, :2] for ring in (geometry.exterior, *geometry.interiors)], size)


def fill_line(points: np.ndarray, width: float, size: Size) -> np.ndarray:
    """The pixels whose centres lie on a line of this width, with flat ends.

    It is drawn in pieces that overlap, since widening a line takes time for each place where it crosses itself.
    """
    import shapely

    pieces = (points[first : first + _LINE_POINTS + 2] for first in range(0, max(1, len(points) - 2), _LINE_POINTS))
    bands = (shapely.LineString(each).buffer(width / 2, cap_style="flat") for each in pieces)
    return rle.union([fill_geometry(band, size) for band in bands])


def fill_with_border(points: np.ndarray, size: Size) -> np.ndarray:
    """OpenCV's fill: each point is cut down to the pixel that it lies in, and the border's pixels are taken too."""
    whole = points.astype(np.int32)
    return fill_drawn(points, 1, size, lambda canvas, corner: cv2.fillPoly(canvas, [whole - corner], 1))


def fill_drawn(
    points: np.ndarray, margin: float, size: Size, draw: Callable[[np.ndarray, np.ndarray], Any]
) -> np.ndarray:
    """What `draw(canvas, corner)` returns, for a canvas that covers only these points and a margin round them."""
    corner = np.floor(points.min(axis=0) - margin).clip(0, size[::-1]).astype(np.int32)
    width, height = np.ceil(points.max(axis=0) + margin + 1).clip(0, size[::-1]).astype(np.int32) - corner
    if not (width and height):
        return rle.NO_EDGES
    patch = np.asarray(draw(np.zeros((height, width), np.uint8), corner))
    return placed(patch, int(corner[0]), int(corner[1]), size)


def placed(patch: np.ndarray, left: int, top: int, size: Size) -> np.ndarray:
    """The edges of a small mask whose first pixel lies at (left, top) in an image of `size`."""
    patch = patch[max(-top, 0) : max(size[0] - top, 0), max(-left, 0) : max(size[1] - left, 0)]
    return rle.encode_window(patch != 0, max(top, 0), max(left, 0), size)


def rectangle(left: float, top: float, right: float, bottom: float, degrees: float = 0) -> np.ndarray:
    """A rectangle's corners, turned clockwise about its centre."""
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)
    return _turned(corners, corners.mean(axis=0), degrees) if degrees else corners


def ellipse(x: float, y: float, x_radius: float, y_radius: float, degrees: float = 0) -> np.ndarray:
    """Points round an ellipse, turned clockwise about its centre."""
    angles = np.linspace(0, 2 * np.pi, _CIRCLE_POINTS, endpoint=False)
    centre = np.array([x, y], float)
    return _turned(centre + np.column_stack([x_radius * np.cos(angles), y_radius * np.sin(angles)]), centre, degrees)


def _turned(points: np.ndarray, centre: np.ndarray, degrees: float) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.asarray((points - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre)
