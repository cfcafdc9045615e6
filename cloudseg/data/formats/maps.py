"""Where an image lies on the map, as a GeoTIFF's tags or a world file say. rasterio knows the coordinate systems."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloudseg.geometry.regions import Box
from cloudseg.geometry.resize import Size
from cloudseg.system.errors import CloudsegError
from cloudseg.system.extras import require

_TIE_POINTS, _MATRIX = 33922, 34264
_GEOTIFF_TAGS = (33550, _TIE_POINTS, _MATRIX, 34735, 34736, 34737)
_WORLD_FILES = (".tfw", ".pgw", ".jgw", ".wld")
Tag = tuple[int, int, int, Any, bool]
"""A TIFF tag, as tifffile writes it."""


class MapGrid(NamedTuple):
    """Where an image's pixels lie on the map."""

    crs: Any
    transform: Any
    size: Size

    def against(self, other: "MapGrid") -> tuple[float, float]:
        """How many pixels its corners are from another grid's, and how much of that one its bounding box covers."""
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        on_the_map = moved(applied(self.transform, corners * self.size[::-1]), self.crs, other.crs)
        found = applied(~other.transform, on_the_map) / other.size[::-1]
        offset = np.abs((found - corners) * other.size[::-1]).max()
        return float(offset), float(np.nan_to_num(np.ptp(found.clip(0, 1), axis=0).prod()))


def world_file_of(image: Path) -> Path | None:
    return next((file for file in map(image.with_suffix, _WORLD_FILES) if file.exists()), None)


def geotiff_tags(image: Path) -> list[Tag]:
    """The tags that place a GeoTIFF. Any other file has none."""
    if image.suffix.lower() not in (".tif", ".tiff"):
        return []
    return _tags_in(image)


def _tags_in(image: Path | io.BytesIO) -> list[Tag]:
    import tifffile

    with suppress(tifffile.TiffFileError, OSError, IndexError), tifffile.TiffFile(image) as file:
        tags = file.pages.first.tags
        if _TIE_POINTS in tags or _MATRIX in tags:
            return [
                (code, tags[code].dtype, tags[code].count, tags[code].value, True)
                for code in _GEOTIFF_TAGS
                if code in tags
            ]
    return []


def placing_of(image: Path) -> object:
    """All that places an image, as its files have it. This needs no rasterio."""
    world = world_file_of(image)
    return geotiff_tags(image) or (world and world.read_bytes())


def is_georeferenced(image: Path) -> bool:
    """Whether an image is a GeoTIFF or has a world file."""
    return bool(world_file_of(image) or geotiff_tags(image))


@contextmanager
def _opened(image: Path) -> Iterator[Any]:
    rasterio = require("rasterio", f"Reading map coordinates for {image.name}", "'cloudseg[geo]'")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(image) as file:
            yield file


def grid_of(image: Path) -> MapGrid:
    with _opened(image) as file:
        return MapGrid(file.crs, file.transform, file.shape)


def tags_placing(image: Path) -> list[Tag]:
    """The tags that put a TIFF of the same size where an image lies, even if a world file says where that is."""
    if (tags := geotiff_tags(image)) or not world_file_of(image):
        return tags
    grid = grid_of(image)
    from rasterio.io import MemoryFile

    with MemoryFile() as memory:
        memory.open("GTiff", 1, 1, 1, grid.crs, grid.transform, "uint8").close()
        return _tags_in(io.BytesIO(memory.read()))


def warped(path: Path, grid: MapGrid, box: Box) -> tuple[np.ndarray, bool, np.ndarray | None, np.ndarray]:
    """A file's nearest values for a box of another grid: those, whether they are colours, any palette, and booleans
    for the pixels that the file covers.
    """
    from rasterio.vrt import WarpedVRT

    with _opened(path) as file:
        if bool(file.crs) != bool(grid.crs):
            lacking = "its image" if file.crs else "it"
            raise CloudsegError(f"{path}: it is on another grid than its image, and {lacking} has no CRS; give it one")
        crs = grid.crs or "EPSG:3857"  # Two grids without a system share one, and any will do.
        place = {"crs": crs, "src_crs": file.crs or crs, "height": grid.size[0], "width": grid.size[1]}
        kinds = [each.name for each in file.colorinterp]
        # A mask's no-data value is often its background, so it is read like any other.
        with WarpedVRT(
            file,
            transform=grid.transform,
            src_nodata=None,
            nodata=None,
            add_alpha="alpha" not in kinds,
            tolerance=0.01,
            **place,
        ) as warp:
            *bands, alpha = warp.read(window=((box.top, box.bottom), (box.left, box.right)))
        colours = file.colormap(1) if kinds[0] == "palette" else None
    palette = None if colours is None else np.array([colours[index][:3] for index in range(len(colours))], np.uint8)
    return np.dstack(bands), kinds[0] == "red", palette, (alpha > 0) | ("alpha" in kinds)


def applied(transform: Any, points: np.ndarray) -> np.ndarray:
    matrix = np.reshape(tuple(transform)[:6], (2, 3))
    return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])


def moved(points: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """Points in another coordinate system. If either is not known, they stay."""
    from rasterio.crs import CRS
    from rasterio.warp import transform

    if not (source and target):
        return points
    systems = [CRS.from_user_input(each) for each in (source, target)]
    return points if systems[0] == systems[1] else np.column_stack(transform(*systems, *points.T))
