"""GeoTIFF: a tiled and compressed mask for each image, which lies on the map where its image does."""

from collections.abc import Iterator
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np

from cloudseg.config.mask_values import BACKGROUND, IGNORE, is_number, parse_value
from cloudseg.data.formats.maps import tags_placing
from cloudseg.data.formats.no_data import may_have_gaps
from cloudseg.data.formats.stored import GDAL_NODATA
from cloudseg.geometry.bands import Rows
from cloudseg.geometry.objects import numbered
from cloudseg.inference.band_objects import numbered_bands
from cloudseg.inference.bands import Bands
from cloudseg.inference.decoder import Decoder
from cloudseg.inference.outputs.base import MaskWriter, Subject
from cloudseg.inference.outputs.values import values_of_labels
from cloudseg.scoring.evidence import Evidence
from cloudseg.system.console import say
from cloudseg.system.errors import printable, some
from cloudseg.system.files import replacing

_TILE = 256
_GDAL_METADATA, _ORIENTATION = 42112, 274
_NEEDS_BIGTIFF = 2**32 - 2**26
"""Bytes before compression."""


class GeoTiffWriter(MaskWriter):
    """Exclusive classes give one band. Others get a band each: of their masks, or of their objects' numbers.

    Classes have the labels' own values. Where those were colours, they have indices, and the colours are in a table.
    """

    takes_bands = True

    @cached_property
    def values(self) -> dict[str, int]:
        """The number for each class, for the background, and under IGNORE for no data."""
        target, own = self.model.target, values_of_labels(self.model)
        if own and all(map(is_number, own.values())):
            return {name: int(value[0]) for name, value in own.items()}
        no_data = 2**32 - 1 if target.separates_objects else 2**16 - 1 if len(target.classes) > 255 else 255
        classes = {name: index if target.exclusive else 1 for index, name in enumerate(target.classes)}
        return {BACKGROUND: 0} | classes | {IGNORE: no_data}

    @property
    def dtype(self) -> np.dtype:
        return np.min_scalar_type(max(self.values.values()))

    @property
    def no_data(self) -> int:
        return self.values[IGNORE]

    @cached_property
    def _colours(self) -> np.ndarray | None:
        """TIFF's colour table, if the labels had colours and the file has one band."""
        model, own = self.model, values_of_labels(self.model) or {}
        colours = {name: parse_value(text) for name, text in model.palette.items()}
        colours = colours if all(map(is_number, own.values())) else own
        if not colours or self.dtype != np.uint8 or not (model.target.exclusive or len(model.classes) == 1):
            return None
        table = np.zeros((3, 256), np.uint16)
        for name in filter(colours.get, [BACKGROUND, *model.classes]):
            table[:, self.values[name]] = np.minimum(colours[name], 255) * 257
        return table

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
                photometric="minisblack" if self._colours is None else "palette",
                colormap=self._colours,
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
            table = np.array([self.values[name] for name in target.classes], self.dtype)
            for _, evidence in bands:
                masks = rule.masks(evidence)
                if target.exclusive:
                    yield evidence, np.where(masks.any(axis=0), table[masks.argmax(axis=0)], self.no_data)[None]
                else:
                    yield evidence, np.where(masks, table[:, None, None], table.dtype.type(self.values[BACKGROUND]))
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
        numbers = map(self.values.get, self.model.classes) if self.model.target.exclusive else count()
        return f"<GDALMetadata>{''.join(map(item.format, numbers, names))}</GDALMetadata>"

    def finish(self) -> None:
        target = self.model.target
        if target.exclusive:
            meaning = ", ".join(f"{self.values[name]} = {name}" for name in target.classes)
        else:
            inside = (
                "each object's number"
                if target.separates_objects
                else f"{some(dict.fromkeys(map(self.values.get, target.classes)))} inside a mask"
            )
            meaning = f"{inside}, and else {self.values[BACKGROUND]}"
            meaning += f", in a band for each of {', '.join(target.classes)}" if len(target.classes) > 1 else ""
        say(f"Mask values: {meaning}; {self.no_data} is no data")


def _tiles(rows: Rows, height: int, width: int) -> Iterator[np.ndarray]:
    for top in range(0, height, _TILE):
        bottom = min(top + _TILE, height)
        yield from (rows.between(top, bottom, slice(left, left + _TILE)) for left in range(0, width, _TILE))
