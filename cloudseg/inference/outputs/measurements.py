"""The table of `predict --table`: a row for each image and class, or for each object."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloudseg.geometry.spacing import METRES, rounded, show_length, split_unit
from cloudseg.inference.bands import Bands
from cloudseg.inference.measuring import Tally
from cloudseg.inference.outputs.subject import Subject
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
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


class Measurements:
    """Images are added from several threads, and then `write` is called once."""

    def __init__(self, model: SavedModel, by_object: bool) -> None:
        self.model = model
        self.files = model.kind.case_files()
        self.by_object = by_object
        self.images: dict[int, _Rows] = {}

    def add(self, position: int, subject: Subject, found: Evidence | Bands) -> None:
        size = found.size if isinstance(found, Bands) else found.maps.shape[1:]
        tallies = subject.tallies(self.model, found, self.by_object)
        uncertainty = Tally.of_all(list(tallies.values())).uncertainty
        rows = self._object_rows(tallies) if self.by_object else self._class_rows(tallies, math.prod(size), uncertainty)
        self.images[position] = _Rows(subject.id, subject.spacing(self.model, size), list(rows), uncertainty)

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

    def _object_rows(self, tallies: dict[str, Tally]) -> Iterator[_Row]:
        for name, tally in tallies.items():
            for number, (pixels, _, confidence, extent) in enumerate(tally.objects, 1):
                row: _Row = {"class": name, "object": number, "area": pixels, "weight": extent.weight}
                row |= {
                    "confidence": round(confidence, 4),
                    "uncertainty": round(1 - confidence, 4),
                }
                places = [(extent.sums / pixels).round(2), extent.first, extent.last]
                yield row | dict(zip(self._places, np.concatenate(places, dtype=object).tolist()))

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
        else:
            header = ["image", "class", "area", *real, "share", "objects", "confidence", "uncertainty"]
            header += ["image_uncertainty"] if len(images[0].rows) > 1 else []

        def cells(image: _Rows, row: _Row) -> list[object]:
            if image.spacing and math.isfinite(row["weight"]):
                row = row | {real[0]: rounded(np.prod(np.divide(image.spacing, METRES[unit])) * row["weight"])}
            return [image.name, *("" if row.get(name) is None else row[name] for name in header[1:])]

        write_text(path, csv_text([header, *(cells(image, row) for image in images for row in image.rows)]))

    def most_uncertain(self, count: int) -> list[str]:
        ranked = sorted(sorted(self.images.items()), key=lambda item: -item[1].uncertainty)
        return [f"{image.name} ({image.uncertainty:.2f})" for _, image in ranked[:count]]
