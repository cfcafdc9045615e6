"""The table of `predict --table`: a row for each image and class, or for each object."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from cloudseg.geometry.resize import Size
from cloudseg.geometry.spacing import METRES, rounded, show_length, split_unit, unit_named
from cloudseg.inference.bands import Bands
from cloudseg.inference.measuring import MeasuredObject, Tally, Wanted
from cloudseg.inference.outputs.subject import Subject
from cloudseg.inference.shapes import LENGTHS, MOST_PIXELS, lengths_of
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import csv_text, write_text

_MEASURES = {2: "area_{}2", 3: "volume_{}3"}
"""By the number of axes."""
_Row = dict[str, Any]


class _Rows(NamedTuple):
    name: str
    spacing: Sequence[float] | None
    """The metres that a pixel of its masks covers along each axis."""
    rows: list[_Row]
    uncertainty: float


class LeastSize(NamedTuple):
    """`--min-size`."""

    value: float = 0
    unit: str = ""
    """That of length, whose square or cube it is in. Without one it is in pixels."""

    @staticmethod
    def parse(text: str, axes: int) -> "LeastSize":
        found = re.fullmatch(rf"\s*(\d+\.?\d*|\.\d+)\s*(?:px|([^\W\d]+)\^?{axes})?\s*", normalize("NFKC", text))
        if not found or (unit := unit_named(found[2] or "")) not in ("", *METRES):
            raise CloudsegError(f"--min-size is in pixels, as 20, or in a unit, as 20um{axes}; got {text}.")
        return LeastSize(float(found[1]), unit)

    def in_pixels(self, subject: Subject, spacing: Sequence[float] | None) -> float:
        if not self.unit:
            return self.value
        if not spacing:
            raise CloudsegError(
                f"The pixel size of {subject.id} is not known. Add --pixel-size, or give --min-size in pixels."
            )
        return rounded(self.value / float(np.prod(np.divide(spacing, METRES[self.unit]))))


class Measurements:
    """Images are added from several threads, and then `write` is called once."""

    def __init__(self, model: SavedModel, by_object: bool, min_size: str | None = None) -> None:
        self.model = model
        self.files = model.kind.case_files()
        self.by_object = by_object
        self.least = LeastSize.parse(min_size or "0", model.kind.axes)
        self.images: dict[int, _Rows] = {}

    def add(self, position: int, subject: Subject, found: Evidence | Bands) -> None:
        size = found.size if isinstance(found, Bands) else found.maps.shape[1:]
        spacing = subject.spacing(self.model, size)
        tallies = subject.tallies(self.model, found, Wanted(self.by_object, self.least.in_pixels(subject, spacing)))
        uncertainty = Tally.of_all(list(tallies.values())).uncertainty
        if self.by_object:
            shown = subject.shown_size(size)
            rows: Iterator[_Row] = (
                self._object_row(name, each, shown, spacing) for name, own in tallies.items() for each in own.objects
            )
        else:
            rows = self._class_rows(tallies, math.prod(size), uncertainty)
        self.images[position] = _Rows(subject.id, spacing, list(rows), uncertainty)

    @staticmethod
    def _class_rows(tallies: dict[str, Tally], pixels: int, of_all: float) -> Iterator[_Row]:
        for name, tally in tallies.items():
            yield {
                "class": name,
                "area": tally.pixels,
                "weight": tally.weight,
                "share": rounded(tally.pixels / pixels),
                "objects": tally.count,
                "confidence": None if tally.confidence is None else round(tally.confidence, 4),
                "uncertainty": round(tally.uncertainty, 4),
                "image_uncertainty": round(of_all, 4),
            }

    def _object_row(self, name: str, found: MeasuredObject, size: Size, spacing: Sequence[float] | None) -> _Row:
        extent, confidence = found.extent, found.confidence
        row: _Row = {"class": name, "object": found.number, "area": found.pixels, "weight": extent.weight}
        row |= {"confidence": round(confidence, 4), "uncertainty": round(1 - confidence, 4)}
        places = [(extent.sums / found.pixels).round(2), extent.first, extent.last]
        row |= dict(zip(self._places, np.concatenate(places, dtype=object).tolist()))
        row["on_border"] = bool((extent.first == 0).any() or (extent.last + 1 == size).any())
        if math.prod(extent.size) <= MOST_PIXELS:
            mask = found.draw()
            in_pixels = lengths_of(mask)
            row |= {length: round(value, 3) for length, value in in_pixels.items()}
            if spacing and math.isfinite(extent.weight):
                step = min(spacing) * (extent.weight / found.pixels) ** (1 / len(size))  # A map's pixels may vary.
                shape = np.divide(spacing, min(spacing))
                own = in_pixels if np.allclose(shape, 1, 1e-6, 0) else lengths_of(mask, shape.tolist())
                row["metres"] = {length: value * step for length, value in own.items()}
        return row

    @property
    def _places(self) -> list[str]:
        """The columns for an object's centre and its box."""
        return [axis + end for end in ("", "_min", "_max") for axis in self.files.coordinates]

    def write(self, path: Path) -> None:
        images = [self.images[position] for position in sorted(self.images)]
        steps = [min(each.spacing) for each in images if each.spacing]
        unit = self.files.length_unit or split_unit(show_length(min(steps, default=1)))[1]
        real = [_MEASURES[self.model.kind.axes].format(unit)] if steps else []
        if self.by_object:
            header = ["image", "class", "object", "area", *real, "confidence", "uncertainty", *self._places]
            lengths = LENGTHS[self.model.kind.axes]
            header += [*lengths, *(f"{each}_{unit}" for each in lengths if steps), "on_border"]
        else:
            header = ["image", "class", "area", *real, "share", "objects", "confidence", "uncertainty"]
            header += ["image_uncertainty"] if len(images[0].rows) > 1 else []

        def cells(image: _Rows, row: _Row) -> list[object]:
            if image.spacing and math.isfinite(row["weight"]):
                row = row | {real[0]: rounded(np.prod(np.divide(image.spacing, METRES[unit])) * row["weight"])}
            row = row | {f"{name}_{unit}": rounded(each / METRES[unit]) for name, each in row.get("metres", {}).items()}
            return [image.name, *("" if row.get(name) is None else row[name] for name in header[1:])]

        write_text(path, csv_text([header, *(cells(image, row) for image in images for row in image.rows)]))

    def most_uncertain(self, count: int) -> list[str]:
        ranked = sorted(sorted(self.images.items()), key=lambda item: -item[1].uncertainty)
        return [f"{image.name} ({image.uncertainty:.2f})" for _, image in ranked[:count]]
