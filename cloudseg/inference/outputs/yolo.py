"""YOLO segments: a text file for each image, with a line for each part of an object.

Tools that import them take no confidence on a line, so those are in a table beside them.
"""

from dataclasses import replace
from pathlib import Path

import yaml

from cloudseg.data.files.listing import natural
from cloudseg.geometry.outlines import through_pixels
from cloudseg.geometry.resize import Size
from cloudseg.inference.outputs.base import FoundObject, ObjectWriter
from cloudseg.inference.outputs.subject import Subject
from cloudseg.inference.outputs.values import category_numbers
from cloudseg.runs.saved import SavedModel
from cloudseg.system.files import csv_text, write_text


class YoloWriter(ObjectWriter):
    suffix = ".txt"

    def __init__(self, out: Path, model: SavedModel, label_values: bool = True) -> None:
        super().__init__(out, model, label_values)
        is_from_yolo = not self.model.legend  # COCO's ids are kept in a legend too, and may have wide gaps.
        known = category_numbers(self.model if is_from_yolo else replace(self.model, categories={}), 0)
        self.names = {number: known.get(number, str(number)) for number in range(max(known) + 1)}
        self.numbers = {name: number for number, name in reversed(known.items())}
        self.rows: dict[str, list[tuple[object, ...]]] = {}

    @property
    def shared_files(self) -> list[Path]:
        return [self.out / "data.yaml", self.out / "confidences.csv"]

    def write_objects(self, image: Subject, size: Size, objects: list[FoundObject]) -> None:
        lines = []
        rows = self.rows[image.id] = []
        for number, (label, patch, confidence) in enumerate(objects, 1):
            for ring in through_pixels(patch):
                shares = ((ring + 0.5) / size[::-1]).ravel().tolist()
                lines.append(" ".join([str(self.numbers[label]), *(f"{each:.6f}" for each in shares)]) + "\n")
                rows.append((image.id, len(lines), number, label, confidence))
        write_text(self.files(image)[0], "".join(lines))

    def finish(self) -> None:
        names, table = self.shared_files
        write_text(names, yaml.safe_dump({"nc": len(self.names), "names": self.names}, allow_unicode=True))
        rows = (row for name in sorted(self.rows, key=natural) for row in self.rows[name])
        write_text(table, csv_text([("image", "line", "object", "class", "confidence"), *rows]))
