"""GeoTIFF: a tiled and compressed mask for each image, which lies on the map where its image does."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np

from cloudseg.config.mask_values import BACKGROUND, IGNORE, is_number, parse_value, show_value
from cloudseg.data.formats.maps import tags_placing
from cloudseg.data.formats.no_data import may_have_gaps
from cloudseg.data.formats.stored import GDAL_NODATA
from cloudseg.geometry.bands import Rows
from cloudseg.inference.bands import Bands
from cloudseg.inference.decoder import Decoder
from cloudseg.inference.outputs.base import MaskWriter
from cloudseg.inference.outputs.planes import MaskPlanes, MaskValues
from cloudseg.inference.outputs.subject import Subject
from cloudseg.scoring.evidence import Evidence
from cloudseg.system.console import say
from cloudseg.system.errors import printable
from cloudseg.system.files import replacing

_TILE = 256
_GDAL_METADATA, _ORIENTATION = 42112, 274
_NEEDS_BIGTIFF = 2**32 - 2**26
"""Bytes before compression."""


class GeoTiffWriter(MaskWriter):
    """Each of the task's planes is a band of the file.

    Classes have the labels' own values. Where those were colours, they have indices, and the colours are in a table.
    """

    takes_bands = True

    @cached_property
    def planes(self) -> MaskPlanes:
        return self.model.target.task.planes(self.model)

    @cached_property
    def values(self) -> MaskValues:
        own = self.planes.label_values
        return own if own and all(map(is_number, own.values())) else self.planes.plain_values(1)

    @property
    def dtype(self) -> np.dtype:
        return np.min_scalar_type(int(max(self.values.values())[0]))

    @property
    def no_data(self) -> int:
        return int(self.values[IGNORE][0])

    @cached_property
    def _colours(self) -> np.ndarray | None:
        """TIFF's colour table, if the labels had colours and the file has one band."""
        model, own = self.model, self.planes.label_values or {}
        colours = {name: parse_value(text) for name, text in model.palette.items()}
        colours = colours if all(map(is_number, own.values())) else own
        if not colours or self.dtype != np.uint8 or len(self.planes.names) > 1:
            return None
        table = np.zeros((3, 256), np.uint16)
        for name in filter(colours.get, [BACKGROUND, *model.classes]):
            table[:, int(self.values[name][0])] = np.minimum(colours[name], 255) * 257
        return table

    def files(self, image: Subject) -> list[Path]:
        return [self.out / f"{image.name}.tif"]

    def write(self, image: Subject, evidence: Evidence) -> None:
        self.write_bands(image, Bands.of(image.id, evidence))

    def write_bands(self, image: Subject, bands: Bands) -> None:
        import tifffile

        from cloudseg.data.formats.tiff_spacing import as_in_imagej

        header = Decoder(image.path, self.model.members[0].reading).header
        has_gaps = may_have_gaps(header)
        shape = (*bands.size, max(1, len(self.planes.names)))
        tags: list[Any] = [(_GDAL_METADATA, "s", 0, self._metadata().encode(), True)]
        tags += tags_placing(header.map) if header.map else []
        spacing = None if header.map else image.spacing(self.model, bands.size)
        if has_gaps or not self.planes.names:
            tags.append((GDAL_NODATA, "s", 0, str(self.no_data), True))
        if (orientation := self.orientation_of(image)) != 1:
            tags.append((_ORIENTATION, "H", 1, orientation, True))
        is_big = np.prod(shape, dtype=float) * self.dtype.itemsize > _NEEDS_BIGTIFF
        with replacing(self.files(image)[0]) as file, tifffile.TiffWriter(file, bigtiff=is_big) as writer:
            writer.write(
                _tiles(Rows(self._values(bands, has_gaps)), *bands.size),
                shape=shape if shape[2] > 1 else shape[:2],
                dtype=self.dtype,
                tile=(_TILE, _TILE),
                photometric="minisblack" if self._colours is None else "palette",
                colormap=self._colours,
                planarconfig="contig" if shape[2] > 1 else None,
                compression="zlib",
                compressionargs={"level": 1},
                maxworkers=1,
                metadata=None,
                extratags=tags,
                **(as_in_imagej(spacing) if spacing else {}),
            )

    def _values(self, bands: Bands, has_gaps: bool) -> Iterator[np.ndarray]:
        """Each band as (rows, W, bands of the file)."""
        for evidence, planes in self.planes.draw_bands(bands, self.values):
            values = np.stack(planes, axis=2, dtype=self.dtype, casting="unsafe")
            if has_gaps and evidence.allowed is not None:
                values[evidence.allowed == 0] = self.no_data
            yield values

    def _metadata(self) -> str:
        """The classes' names, where GDAL and QGIS show them."""
        names = {name: escape(escape(printable(name))) for name in self.model.classes}  # GDAL takes off two layers.
        items = [
            f'<Item name="DESCRIPTION" sample="{band}" role="description">{names[name]}</Item>'
            for band, name in enumerate(self.planes.names)
        ] or [f'<Item name="CLASS_{show_value(self.values[name])}">{text}</Item>' for name, text in names.items()]
        return f"<GDALMetadata>{''.join(items)}</GDALMetadata>"

    def finish(self) -> None:
        names = self.planes.names
        bands = f", in a band for each of {', '.join(names)}" if len(names) > 1 else ""
        say(f"Mask values: {self.planes.meaning(self.values)}{bands}; {self.no_data} is no data")


def _tiles(rows: Rows, height: int, width: int) -> Iterator[np.ndarray]:
    for top in range(0, height, _TILE):
        bottom = min(top + _TILE, height)
        yield from (rows.between(top, bottom, slice(left, left + _TILE)) for left in range(0, width, _TILE))
