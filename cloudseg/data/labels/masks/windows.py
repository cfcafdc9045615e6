"""A mask file by window, on its image's grid. A GeoTIFF that lies otherwise on the map is reprojected."""

import threading
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.formats import maps
from cloudseg.data.formats.arrays import is_array_file
from cloudseg.data.formats.images import grid_of, is_tiff, may_be_a_map, read_header
from cloudseg.data.formats.masks import Layer, layers_of
from cloudseg.data.formats.stored import Header, decoding, upright
from cloudseg.data.labels.masks.decoded import DECODED
from cloudseg.data.labels.masks.painted import paint_alone
from cloudseg.geometry.map_grid import MapGrid
from cloudseg.geometry.regions import Box
from cloudseg.geometry.resize import Size
from cloudseg.system.errors import CloudsegError


def other_grid(mask: Path, image: Path) -> MapGrid | None:
    """The image's grid, if both are on the map and the mask's pixels are not the image's."""
    if not ((ours := grid_of(mask)) and (theirs := grid_of(image))):
        return None
    if ours.size == theirs.size and (ours == theirs or not (ours.is_affine and theirs.is_affine)):
        return None
    with decoding(mask):
        offset, share = ours.against(theirs)
    if not share and ours.size != theirs.size:
        raise CloudsegError(f"{mask}: on the map it lies nowhere on {image.name}; check the CRS and transform of both")
    # A mask of its image's size that lies elsewhere was saved with another file's tags. Its pixels still fit.
    return theirs if share and (offset > 0.25 or ours.size != theirs.size) else None


class MaskFile:
    """One mask file. Threads may read it at once.

    Args:
        grid: the grid that it is to be reprojected onto, if it has to be.
        turned: whether it is turned as its EXIF orientation says.
        image: its image's file.
        array: `data.mask_array`.
    """

    def __init__(self, path: Path, grid: MapGrid | None, turned: bool, image: Path, array: str | None) -> None:
        self.image, self.array = image, array
        self.path = path
        self.grid = grid
        self.turned = turned
        self._lock = threading.Lock()

    @cached_property
    def header(self) -> Header:
        """It is blank where it could say nothing that matters."""
        matters = may_be_a_map(self.path) or (self.turned and not is_array_file(self.path))
        return read_header(self.path) if matters else Header((0, 0))

    @cached_property
    def _whole(self) -> list[Layer]:
        layers = [
            paint_alone(each, self.image) if self.image != self.path else each
            for each in DECODED.read(self.path, self.array)
        ]
        orientation = self.header.orientation if self.turned else 1
        return [replace(layer, codes=upright(layer.codes, orientation)) for layer in layers]

    @cached_property
    def _raster(self) -> Any:
        from cloudseg.data.formats.tiff_windows import TiffRaster

        is_turned = self.turned and self.header.is_turned
        return TiffRaster(self.path, extras=True) if is_tiff(self.path) and not is_turned else None

    def size(self, by_window: bool) -> Size:
        if self.grid:
            return self.grid.size
        with self._lock:
            return self._raster.size if by_window and self._raster else self._whole[0].codes.shape[:2]

    def read(self, box: Box | None) -> tuple[list[Layer], np.ndarray | None]:
        """The layers of a box or of all of it, and booleans for any pixels there that the file does not cover."""
        if self.grid:
            with decoding(self.path):
                values, colour, palette, covered = maps.warped(self.path, self.grid, box or Box(0, 0, *self.grid.size))
            return layers_of(values, colour, palette), None if covered.all() else ~covered
        header, hidden = self.header, None
        if header.has_mask and header.no_data is None and not header.alpha:  # A clear pixel is the background.
            hidden = maps.outside(self.path, box or Box(0, 0, *header.size), header.size)
        if box and self._raster:
            return layers_of(*self._raster.stack(box.window)), hidden
        return [layer.cropped(box.window) for layer in self._whole] if box else self._whole, hidden
