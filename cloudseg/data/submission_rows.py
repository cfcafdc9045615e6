"""The rows that a submission must have, and writing them."""

import csv
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cloudseg.config import DataConfig
from cloudseg.data.catalog import Catalog
from cloudseg.data.layouts import ONLY_CLASS, RleTable
from cloudseg.data.locate import Finder
from cloudseg.errors import CloudsegError, refuse, some
from cloudseg.files import replacing

ANY_CLASS = "0"
"""Severstal's second sample has one row for each image, with this in place of a class."""


class Line(NamedTuple):
    cells: list[str]
    image: int | None
    """Its place in the catalog; None for an image that `data.skip_bad` left out."""
    label: int


@dataclass(frozen=True)
class SubmissionRows:
    header: list[str]
    rle_at: int
    lines: list[Line]

    @staticmethod
    def of(sample: Path | None, data: DataConfig, images: Catalog, classes: list[str], order: str) -> "SubmissionRows":
        """The sample's header and rows, in its order. Without a sample, a row for each image and class."""
        if sample:
            return SubmissionRows.following(RleTable(sample, data), images, classes, lenient=data.skip_bad)
        # A class with an underscore in it could not be told from its image in a joined cell.
        return SubmissionRows.for_all(images.ids, classes, order, apart=any("_" in name for name in classes))

    @staticmethod
    def for_all(ids: list[str], classes: list[str], order: str, apart: bool) -> "SubmissionRows":
        if classes == [ONLY_CLASS]:
            header = ["img", "rle_mask"] if order == "rows" else ["ImageId", "EncodedPixels"]
            return SubmissionRows(header, 1, [Line([name, ""], index, 0) for index, name in enumerate(ids)])
        header = ["ImageId", "ClassId", "EncodedPixels"] if apart else ["Image_Label", "EncodedPixels"]
        lines = [
            Line([image, name, ""] if apart else [f"{image}_{name}", ""], index, label)
            for index, image in enumerate(ids)
            for label, name in enumerate(classes)
        ]
        return SubmissionRows(header, len(header) - 1, lines)

    @staticmethod
    def following(sample: RleTable, images: Catalog, classes: list[str], lenient: bool) -> "SubmissionRows":
        layout, columns = sample.layout, sample.columns
        find, index_of = Finder(images.ids), {name: index for index, name in enumerate(images.ids)}
        problems, lines = list[str](), list[Line]()
        for row in sample.rows(problems):
            try:
                image = index_of[find(row.image)]
            except CloudsegError as error:
                image = None
                if not lenient:
                    problems.append(f"{row.place}: {error}")
            cells = [row.cells[column] for column in columns]
            if row.label in classes:
                lines.append(Line(cells, image, classes.index(row.label)))
            elif not layout.class_column and len(classes) == 1:
                lines.append(Line(cells, image, 0))
            elif layout.class_column and not layout.joined and row.label == ANY_CLASS:
                at = columns.index(sample.table.column(layout.class_column))
                lines += [
                    Line([*cells[:at], name, *cells[at + 1 :]], image, label) for label, name in enumerate(classes)
                ]
            else:
                problems.append(f"{row.place}: the class '{row.label}' is not among those trained on ({some(classes)})")
        refuse(problems or ([] if lines else ["it has no rows"]), sample.path, "The sample must match the test images.")
        header = [sample.table.header[column] for column in columns]
        return SubmissionRows(header, columns.index(sample.table.column(layout.rle_column)), lines)

    @property
    def images(self) -> list[int]:
        return sorted({line.image for line in self.lines if line.image is not None})

    def write(self, path: Path, runs_of: Callable[[int, int], str]) -> None:
        """`runs_of(image, label)` gives each cell. Ids are written as typed, since Kaggle matches on them."""
        with replacing(path) as file:
            text = io.TextIOWrapper(file, "utf-8", newline="")
            writer = csv.writer(text, lineterminator="\n")
            writer.writerow(self.header)
            for cells, image, label in self.lines:
                runs = "" if image is None else runs_of(image, label)
                writer.writerow([*cells[: self.rle_at], runs, *cells[self.rle_at + 1 :]])
            text.detach()
