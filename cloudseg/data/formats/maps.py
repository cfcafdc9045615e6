"""What GDAL makes of an image, through rasterio: where it lies on the map, and where it has no data."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.formats.raster import Raster
from cloudseg.data.formats.stored import Header, decoding
from cloudseg.geometry.map_grid import MapGrid
from cloudseg.geometry.regions import Box
from cloudseg.geometry.resize import Size
from cloudseg.geometry.tiles import Window
from cloudseg.system.errors import CloudsegError
from cloudseg.system.extras import require
from cloudseg.system.names import files_in, folded, state_of

GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)
SIDECARS = (".tfw", ".tifw", ".pgw", ".pngw", ".jgw", ".jpw", ".jpgw", ".bpw", ".wld", ".aux.xml", ".msk")
Tag = tuple[int, int, int, Any, bool]
"""A TIFF tag, as tifffile writes it."""


def sidecars_of(image: Path) -> list[Path]:
    """The files beside an image that GDAL reads with it."""
    found = _sidecars_in(image.parent, state_of(image.parent))
    return [file for name in (image.stem, image.name) for file in found.get(folded(name), ())] if found else []


@lru_cache(maxsize=256)
def _sidecars_in(folder: Path, state: object) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for file in files_in(folder, *SIDECARS):
        found.setdefault(folded(file.stem).removesuffix(".aux"), []).append(file)
    return found


@contextmanager
def _opened(image: Path) -> Iterator[Any]:
    rasterio = require("rasterio", f"Reading the map {image.name}")
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with rasterio.open(image.absolute()) as file:
        yield file


def completed(header: Header, image: Path) -> Header:
    """A header with the image's place on the map, its spacing on the ground, and its no-data."""
    with _opened(image) as file:
        points, their_crs = file.gcps
        if points and their_crs and their_crs.is_geographic:  # As GDAL does, where they cross the date line.
            for point in points:
                point.x += 360 * round((points[0].x - point.x) / 360)
        crs, placing = (file.crs, file.transform) if not file.transform.is_identity else (their_crs, points)
        is_placed = len(placing) > 2 and (placing is points or 0 < abs(placing.determinant) < np.inf)
        grid = MapGrid(crs.to_wkt() if crs else None, placing, file.shape) if is_placed else None
        flags = {each.name for each in file.mask_flag_enums[0]}
        is_indexed = file.colorinterp[0].name == "palette"
        has_mask = "per_dataset" in flags or ("nodata" in flags and is_indexed)
        spacing = (grid and grid.spacing) or header.spacing
        return header._replace(map=grid, spacing=spacing, no_data=file.nodata, has_mask=has_mask)


def outside(image: Path, box: Box, size: Size) -> np.ndarray:
    """Booleans for the pixels of a box that an image's mask or alpha leaves out. The box is of a copy of `size`."""
    with _opened(image) as file:
        down, across = np.divide(file.shape, size)
        window = (box.top * down, box.bottom * down), (box.left * across, box.right * across)
        return np.asarray(file.read_masks(1, window=window, out_shape=box.size) == 0)


class MaskedRaster(Raster):
    """A raster whose windows are masked arrays, with an image's mask."""

    def __init__(self, raster: Raster, image: Path) -> None:
        self.raster, self.image = raster, image
        self.size, self.chunk_rows = raster.size, raster.chunk_rows

    def check(self) -> None:
        self.raster.check()

    def read(self, window: Window) -> np.ndarray:
        values = self.raster.read(window)
        with decoding(self.image):
            hidden = outside(self.image, Box.of(window, self.size), self.size)
        return np.ma.array(values, mask=np.broadcast_to(hidden[..., None], values.shape))


def tags_placing(grid: MapGrid) -> list[Tag]:
    """The tags with which GDAL puts a TIFF on a grid."""
    import tifffile
    from rasterio.io import MemoryFile

    with MemoryFile() as memory:
        placing = {"transform" if grid.is_affine else "gcps": grid.placing}
        memory.open("GTiff", 1, 1, 1, grid.crs, dtype="uint8", **placing).close()
        with tifffile.TiffFile(io.BytesIO(memory.read())) as file:
            tags = [tag for tag in file.pages.first.tags if tag.code in GEOTIFF_TAGS]
            return [(tag.code, tag.dtype, tag.count, tag.value, True) for tag in tags]


def warped(path: Path, grid: MapGrid, box: Box) -> tuple[np.ndarray, bool, np.ndarray | None, np.ndarray]:
    """A file's nearest values for a box of another grid: those, whether they are colours, any palette, and booleans
    for the pixels that the file covers.
    """
    from rasterio.vrt import WarpedVRT

    with _opened(path) as file:
        if not grid.is_affine or file.gcps[0]:
            raise CloudsegError(f"{path}: control points place it or its image; save it with its image's size")
        if bool(file.crs) != bool(grid.crs):
            lacking = "its image" if file.crs else "it"
            raise CloudsegError(f"{path}: it is on another grid than its image, and {lacking} has no CRS; give it one")
        crs = grid.crs or "EPSG:3857"  # Two grids without a system share one, and any will do.
        place = {"crs": crs, "src_crs": file.crs or crs, "height": grid.size[0], "width": grid.size[1]}
        kinds = [each.name for each in file.colorinterp]
        # What a mask's no-data value means is decided for the whole data set.
        with WarpedVRT(
            file,
            transform=grid.placing,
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
