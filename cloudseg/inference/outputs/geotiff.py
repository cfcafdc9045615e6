"""GeoTIFF: a tiled and compressed mask for each image, which lies on the map where its image does."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np

from cloudseg.data.formats.maps import tags_placing
from cloudseg.data.formats.no_data import may_have_gaps
from cloudseg.data.formats.stored import GDAL_NODATA
from cloudseg.geometry.bands import Rows
from cloudseg.geometry.objects import numbered
from cloudseg.inference.band_objects import numbered_bands
from cloudseg.inference.bands import Bands
from cloudseg.inference.decoder import Decoder
from cloudseg.inference.outputs.base import MaskWriter, Subject
from cloudseg.scoring.evidence import Evidence
from cloudseg.system.console import say
from cloudseg.system.errors import printable
from cloudseg.system.files import replacing

_TILE = 256
_GDAL_METADATA, _ORIENTATION = 42112, 274
_NEEDS_BIGTIFF = 2**32 - 2**26
"""Bytes before compression."""


class GeoTiffWriter(MaskWriter):
    """Exclusive classes give one band of their indices. Others get a band each: of 0 and 1, or of objects' numbers."""

    takes_bands = True

    @property
    def dtype(self) -> np.dtype:
        target = self.model.target
        is_wide = target.exclusive and len(target.classes) > 255
        return np.dtype(np.uint32 if target.separates_objects else np.uint16 if is_wide else np.uint8)

    @property
    def no_data(self) -> int:
        return int(np.iinfo(self.dtype).max)

    def files(self, name: str) -> list[Path]:
        return [self.out / f"{name}.tif"]

    def write(self, image: Subject, evidence: Evidence) -> None:
        self.write_bands(image, Bands.of(image.id, evidence))

    def write_bands(self, image: Subject, bands: Bands) -> None:
        import tifffile

        target = self.model.target
        has_gaps = may_have_gaps(Decoder(image.path, self.model.members[0].reading).header)
        shape = (*bands.size, 1 if target.exclusive else len(target.classes))
        tags: list[Any] = [*tags_placing(image.path), (_GDAL_METADATA, "s", 0, self._metadata().encode(), True)]
        if has_gaps or target.exclusive:
            tags.append((GDAL_NODATA, "s", 0, str(self.no_data), True))
        if (orientation := self.orientation_of(image)) != 1:
            tags.append((_ORIENTATION, "H", 1, orientation, True))
        is_big = np.prod(shape, dtype=float) * self.dtype.itemsize > _NEEDS_BIGTIFF
        with replacing(self.files(image.name)[0]) as file, tifffile.TiffWriter(file, bigtiff=is_big) as writer:
            writer.write(
                _tiles(Rows(self._values(bands, has_gaps)), *bands.size),
                shape=shape if shape[2] > 1 else shape[:2],
                dtype=self.dtype,
                tile=(_TILE, _TILE),
                photometric="minisblack",
                planarconfig="contig" if shape[2] > 1 else None,
                compression="zlib",
                compressionargs={"level": 1},
                maxworkers=1,
                metadata=None,
                extratags=tags,
            )

    def _values(self, bands: Bands, has_gaps: bool) -> Iterator[np.ndarray]:
        """Each band as (rows, W, bands of the file)."""
        for evidence, planes in self._planes(bands):
            values = np.array(planes.transpose(1, 2, 0), self.dtype, order="C")
            if has_gaps and evidence.allowed is not None:
                values[evidence.allowed == 0] = self.no_data
            yield values

    def _planes(self, bands: Bands) -> Iterator[tuple[Evidence, np.ndarray]]:
        rule, target = self.model.rule, self.model.target
        if not target.separates_objects:
            for _, evidence in bands:
                masks = rule.masks(evidence)
                yield (
                    evidence,
                    np.where(masks.any(axis=0), masks.argmax(axis=0), self.no_data)[None]
                    if target.exclusive
                    else masks,
                )
        elif isinstance(bands.parts, list):  # It was predicted whole, and the gate applies.
            yield from (
                (evidence, np.stack([numbered(each[None]) for each in rule.objects(evidence)])) for _, evidence in bands
            )
        else:
            for band in numbered_bands(bands, rule, target):
                yield (
                    band.evidence,
                    np.stack([table.astype(self.dtype)[own] for table, own in zip(band.tables, band.labels)]),
                )

    def _metadata(self) -> str:
        """The classes' names, where GDAL and QGIS show them."""
        item = (
            '<Item name="CLASS_{0}">{1}</Item>'
            if self.model.target.exclusive
            else '<Item name="DESCRIPTION" sample="{0}" role="description">{1}</Item>'
        )
        names = (escape(escape(printable(name))) for name in self.model.classes)  # GDAL takes off two layers.
        return f"<GDALMetadata>{''.join(item.format(*each) for each in enumerate(names))}</GDALMetadata>"

    def finish(self) -> None:
        target = self.model.target
        if target.exclusive:
            meaning = ", ".join(f"{index} = {name}" for index, name in enumerate(target.classes))
        else:
            inside = "each object's number" if target.separates_objects else "1 inside a mask"
            meaning = f"{inside}, and else 0"
            meaning += f", in a band for each of {', '.join(target.classes)}" if len(target.classes) > 1 else ""
        say(f"Mask values: {meaning}; {self.no_data} is no data")


def _tiles(rows: Rows, height: int, width: int) -> Iterator[np.ndarray]:
    for top in range(0, height, _TILE):
        bottom = min(top + _TILE, height)
        yield from (rows.between(top, bottom, slice(left, left + _TILE)) for left in range(0, width, _TILE))
