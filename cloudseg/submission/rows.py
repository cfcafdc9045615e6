"""The rows that a submission must have, and writing them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.overrides import list_setting
from cloudseg.config.presets import known_headers
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.packed import pack, unpack
from cloudseg.data.files.listing import Finder
from cloudseg.data.formats.rle_forms import RleForm, form_of
from cloudseg.data.formats.rle_tables import ONLY_CLASS, RleTable, joined_columns
from cloudseg.geometry import rle
from cloudseg.geometry.resize import Size
from cloudseg.scoring.rule import Decision
from cloudseg.system.console import say
from cloudseg.system.errors import LISTED, CloudsegError, counted, refuse, some, warn
from cloudseg.system.files import csv_line, replacing

ANY_CLASS = "0"
"""A sample with one row for each image, such as Severstal's second, has this in place of a class."""

Pair = tuple[str, str]
"""(image, class)"""


def pair_name(pair: Pair, table: RleTable) -> str:
    """What a message calls one mask of this table."""
    return "_".join(pair) if table.layout.class_column else pair[0]


class Encoded(NamedTuple):
    """One class's mask in one image."""

    parts: Sequence[bytes] = ()
    """Its packed edges: in one part, or in one for each object. An empty mask has none."""
    confidences: Sequence[float] = ()
    size: Size = (0, 0)


class Line(NamedTuple):
    """One row of a submission, before its RLE is known."""

    cells: list[str]
    image: int | None
    """Its place in the catalog; None for an image that `data.skip_bad` left out."""
    label: int


@dataclass(frozen=True)
class SubmissionRows:
    header: list[str]
    rle_at: int
    lines: list[Line]
    absent: Sequence[str] = ()
    """The images that the sample names, and that are not there."""

    @staticmethod
    def of(sample: Path | None, data: DataConfig, images: Catalog, trained: Catalog) -> "SubmissionRows":
        """The sample's header and rows, in its order. Without a sample, a row for each image and class."""
        classes = trained.classes
        images = Catalog([row for entry in images.entries for row in entry.table_rows])
        if not sample or is_placeholder(sample, data):
            return SubmissionRows.without_sample(images.ids, classes, trained.order, data)
        rows = SubmissionRows.following(RleTable(sample, data), images.ids, classes, lenient=data.skip_bad)
        rows.name_the_absent(sample)
        if unlisted := sorted(set(classes) - {classes[line.label] for line in rows.lines}):
            warn(f"{sample} has no rows for {some(unlisted)}, which the out-of-fold score counts. Kaggle's will not.")
        named = set(rows.images)
        training = {(entry.id, entry.digest) for entry in trained.entries}  # The two may share a folder.
        unnamed = [each for index, each in enumerate(images.entries) if index not in named]
        if left := [each.id for each in unnamed if (each.id, each.digest) not in training]:
            warn(
                f"{sample} has no row for {counted(len(left), 'test image')} ({some(left, 3)}), so the submission has "
                "none either. If that sample is only a placeholder, remove it, and every image is predicted."
            )
        return rows

    @staticmethod
    def without_sample(ids: list[str], classes: list[str], order: str, data: DataConfig) -> "SubmissionRows":
        """A row for each image and class, under `data.submission_columns` if that is set."""
        ids = [name.rpartition("/")[2] for name in ids] if data.id_pattern else ids
        if twice := [name for name, count in Counter(ids).items() if count > 1]:
            raise CloudsegError(
                f"Several images would have the id {twice[0]} in the table. Predict one folder at a time."
            )
        if not (header := data.submission_columns):
            # A class with an underscore in it could not be told from its image in a joined cell.
            return SubmissionRows.for_all(ids, classes, data.order_or(order), any("_" in name for name in classes))
        if len(header) == 2 and len(classes) > 1:
            raise CloudsegError(f"data.submission_columns has no column for the classes ({some(classes)}). Add one.")
        lines = [
            Line([image, name, ""] if len(header) == 3 else [image, ""], index, label)
            for index, image in enumerate(ids)
            for label, name in enumerate(classes)
        ]
        return SubmissionRows(header, len(header) - 1, lines)

    @staticmethod
    def for_all(ids: list[str], classes: list[str], order: str, apart: bool) -> "SubmissionRows":
        not_text = [f"{name}: its name is not UTF-8" for name in ids if re.search("[\ud800-\udfff]", name)]
        refuse(not_text, "the images' names", "Rename them, so that a table can name them.")
        if classes == [ONLY_CLASS]:
            header = _one_class_header(order)
            return SubmissionRows(header, 1, [Line([name, ""], index, 0) for index, name in enumerate(ids)])
        header = ["ImageId", "ClassId", "EncodedPixels"] if apart else [joined_columns()[0], "EncodedPixels"]
        lines = [
            Line([image, name, ""] if apart else [f"{image}_{name}", ""], index, label)
            for index, image in enumerate(ids)
            for label, name in enumerate(classes)
        ]
        return SubmissionRows(header, len(header) - 1, lines)

    @staticmethod
    def following(sample: RleTable, ids: list[str], classes: list[str], lenient: bool) -> "SubmissionRows":
        layout = sample.layout
        columns = sample.columns
        find = Finder(ids)
        index_of = {name: index for index, name in enumerate(ids)}
        problems = list[str]()
        lines = list[Line]()
        untrained = dict[str, None]()
        absent = dict[str, None]()
        rows = {(row.image, row.label): row for row in sample.rows(problems)}  # It may have a row for each object.
        for row in rows.values():
            try:
                image = index_of[find(row.image)]
            except CloudsegError as error:
                image = None
                absent[row.image] = None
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
                untrained[row.label] = None
        cure = "The sample must match the test images."
        if untrained and layout.class_column:
            setting = list_setting("data.classes", [*classes, *untrained])
            cure = f"If no training image has that class, train with {setting}"
        refuse(problems or ([] if lines else ["it has no rows"]), sample.path, cure)
        header = [sample.table.header[column] for column in columns]
        return SubmissionRows(header, columns.index(sample.table.column(layout.rle_column)), lines, list(absent))

    def name_the_absent(self, sample: Path, unreadable: Sequence[str] = ()) -> None:
        """Warn of the sample's images that are not there. If most are absent or unreadable, it is an error."""
        lost = [*self.absent, *unreadable]
        if 2 * len(lost) > (total := len(self.absent) + len(self.images)):
            raise CloudsegError(
                f"{len(lost):,} of the {counted(total, 'image')} that {sample} names are missing or unreadable "
                f"({some(lost)}), so a submission would be mostly empty. Check the folder of the test images."
            )
        if self.absent:
            warn(
                f"{sample} names {counted(len(self.absent), 'missing or unreadable image')}, whose masks are left "
                f"empty: {some(self.absent, LISTED)}."
            )

    @property
    def images(self) -> list[int]:
        return sorted({line.image for line in self.lines if line.image is not None})

    def write(self, path: Path, mask_of: Callable[[int, int], Encoded], form: RleForm) -> int:
        """Write the table, and return its count of rows. Ids are written as typed, since Kaggle matches on them.

        `mask_of(image, label)` gives each line's mask.
        """
        count = 0
        with replacing(path) as file:
            at = self.rle_at
            file.write(csv_line([*self.header[:at], *form.size_columns, *self.header[at:]]).encode())
            for cells, image, label in self.lines:
                mask = Encoded() if image is None else mask_of(image, label)
                for own in form.write(list(map(unpack, mask.parts)), mask.confidences, mask.size):
                    file.write(csv_line([*cells[:at], *own, *cells[at + 1 :]]).encode())
                    count += 1
        return count


def title_for(sample: Path | None, data: DataConfig) -> str:
    """What messages call the table of the test images' masks. Only a competition takes a submission."""
    return "Submission" if sample or data.kaggle or data.submission_columns else "Test predictions"


def is_placeholder(sample: Path, data: DataConfig) -> bool:
    """Whether this is a competition's sample that has no rows until the notebook is scored."""
    return bool(data.submission_columns) and not next(RleTable(sample, data).rows([]), None)


def write_header_alone(sample: Path | None, data: DataConfig, out: Path) -> bool:
    """For a test set that is hidden altogether: if there is a sample without rows, write a submission without any."""
    if not sample or next((table := RleTable(sample, data)).rows([]), None):
        return False
    header = data.submission_columns or [table.table.header[column] for column in table.columns]
    SubmissionRows(header, len(header) - 1, []).write(out, lambda image, label: Encoded(), form_of(data))
    say(f"Submission: {out} (the header alone, since there are no test images and {sample.name} has no rows)")
    return True


def encoded(target: Target, decision: Decision, order: str) -> list[Encoded]:
    """Each class's mask, or each of its objects, ready for a table."""
    if not target.keeps_objects:
        return [encoded_mask(mask, order) for mask in decision.masks()]
    found = []
    for objects in decision.objects():
        parts = objects.encoded(order)
        confidences = objects.written_confidences[list(parts)].tolist()
        found.append(Encoded(list(map(pack, parts.values())), confidences, objects.labels.shape))
    return found


def encoded_mask(mask: np.ndarray, order: str) -> Encoded:
    return Encoded([pack(rle.encode(mask, order))], [1], mask.shape) if mask.any() else Encoded(size=mask.shape)


def _one_class_header(order: str) -> list[str]:
    """A header from which a reader would take this pixel order."""
    for known in known_headers():
        if order == known.order != "columns" and known.id_column and known.rle_column:
            return [known.id_column, known.rle_column]
    return ["ImageId", "EncodedPixels"]
