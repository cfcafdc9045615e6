"""Labels as an RLE table: Kaggle's layout."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.questions import ask
from cloudseg.data.cases.catalog import check_class_count
from cloudseg.data.cases.packed import EMPTY_RLE, pack, united
from cloudseg.data.cases.problems import ProblemKind, Problems
from cloudseg.data.files import locate
from cloudseg.data.files.listing import Finder, natural
from cloudseg.data.formats.rle_tables import ONLY_CLASS, RleTable, Row
from cloudseg.data.formats.tables import plain
from cloudseg.data.images.base import ImageSet
from cloudseg.data.labels.base import ImageLabels, LabelFormat, Labels, Unlisted
from cloudseg.data.labels.plausibility import misfit_warning
from cloudseg.geometry import rle
from cloudseg.geometry.resize import Size
from cloudseg.system.errors import CloudsegError, counted, some
from cloudseg.system.names import folded

_MAY_HOLD_CLASSES = ("label", "type", "kind", "name")


@dataclass
class _Listed:
    """An image as the table has described it so far."""

    size: Size | None
    """The size of the image's labels. It is None if the image is missing or bad."""
    rles: dict[str, list[bytes]] = field(default_factory=dict)
    """The packed RLE of each row, by the class's name."""
    group: str | None = None


class RleLabels(LabelFormat):
    key_name = "RleSource"
    name = "rle"
    settings = (
        "group_column",
        "id_column",
        "class_column",
        "rle_column",
        "columns",
        "trust_long_cells",
        "classes",
        "labels",
    )

    def __init__(self, path: Path, data: DataConfig) -> None:
        super().__init__(path, data)
        self.table = RleTable(path, data)

    @classmethod
    def detect(cls, root: Path, data: DataConfig) -> LabelFormat | None:
        if data.masks or not (path := locate.table_of(data)):
            return None
        with suppress(CloudsegError):  # A table without RLE may just describe the images.
            return cls(path, data)
        return None

    @property
    def preset(self) -> str:
        return self.table.layout.known.preset

    @property
    def order(self) -> str:
        return self.data.order_or(self.table.layout.known.order)

    @property
    def description(self) -> str:
        layout = self.table.layout
        columns = f"ids in {layout.id_column}, classes in {layout.class_column or 'no column'}"
        return f"{self.path.name}: {columns}, runs in {layout.rle_column}, going along {self.order}"

    def read(self, images: ImageSet, problems: Problems) -> Labels:
        data = self.data
        layout = self.table.layout
        for name in filter(None, (data.id_column, data.class_column, data.rle_column, data.group_column)):
            self.table.table.column(name)  # A column that was named must be there.
        listed = self._read_rows(images, problems)
        classes = self._classes(listed, problems)
        has_several = any(len(set(parts)) > 1 for image in listed.values() for parts in image.rles.values())
        rows_are_objects = data.target.keeps_objects and (has_several or self.table.form.lists_objects)
        # Where every (image, class) pair has a row, an image without one is unlabelled, not clean.
        unlisted = Unlisted.SKIP if layout.joined else Unlisted.EMPTY
        labels = Labels(classes, {}, unlisted, f"row in {self.path.name}", order=self.order)
        positions = {name: position for position, name in enumerate(classes)}
        for name in images.ids:
            if not (image := listed.get(name)):
                continue
            rows = {positions[label]: parts for label, parts in image.rles.items()}
            labels.images[name] = ImageLabels(
                image.size or (0, 0),
                masks={label: united(parts) for label, parts in rows.items()},
                objects={label: list(dict.fromkeys(parts)) for label, parts in rows.items() if rows_are_objects},
            )
            if image.group:
                labels.groups[name] = image.group
        if message := misfit_warning(labels.images.values(), self.order, self.path, data):
            problems.warn(message)
        self._check_one_class()
        self._check_it_is_whole(listed, classes, problems)
        if layout.note and data.name == "generic" and not data.target.keeps_objects:
            labels.notes.append(layout.note)
        return labels

    def _read_rows(self, images: ImageSet, problems: Problems) -> dict[str, _Listed]:
        find = Finder(images.ids)
        listed = dict[str, _Listed]()
        missing = set[str]()
        labels = set[str]()
        bad_rows = list[str]()
        at_excel_limit = []
        longest = 0
        for row in self.table.rows(bad_rows):
            if row.label not in labels:
                labels.add(row.label)
                check_class_count(labels - {""}, self.path)
            try:
                name = find(row.image)
            except CloudsegError as error:
                if row.image not in missing:
                    problems.add(ProblemKind.IMAGE, row.image, f"{row.place}: {error}")
                missing.add(row.image)
                name = ""
            if name not in listed:
                listed[name] = _Listed(self.size_of(images, name) if name else None)
            try:
                self._add(row, listed[name], problems)
            except CloudsegError as error:
                bad_rows.append(f"{row.place}: {error}")
                continue
            longest = max(longest, len(row.rle))
            if len(row.rle) in rle.EXCEL_CELLS:
                at_excel_limit.append(f"{row.place}: {rle.EXCEL_CUT}, unless this is it")
        # A longer cell would show that the table never went through Excel.
        if longest in rle.EXCEL_CELLS and not self.data.trust_long_cells:
            bad_rows += at_excel_limit
            problems.offers.append({"trust_long_cells": True})
        if not listed and not bad_rows:
            raise CloudsegError(f"{self.path} has a header but no rows. Give the table of labels.")
        for text in bad_rows:
            problems.add(ProblemKind.LABEL, None, text)
        return listed

    def _add(self, row: Row, image: _Listed, problems: Problems) -> None:
        edges = rle.parse(row.rle, dialect=self.table.dialect)
        if image.size is None:
            return
        if self.data.group_column:
            group = row.cells[self.table.table.column(self.data.group_column)]
            if not group or image.group not in (None, group):
                raise CloudsegError(f"every row of an image needs the same {self.data.group_column}; got {group!r}")
            image.group = group
        if not row.label:
            return
        parts = image.rles.setdefault(row.label, [])
        packed = pack(edges)
        one_row_a_mask = self.table.layout.joined and not self.data.target.task.learns_objects
        if parts and (one_row_a_mask or packed == parts[-1] or packed == parts[0]):
            problems.add(ProblemKind.DUPLICATE, row.image, f"{row.place}: a duplicate row for this mask")
        parts.append(packed)
        try:
            rle.check_inside(edges, image.size)
        except CloudsegError as error:
            raise CloudsegError(f"{error}; if the table is for another size, set data.label_size") from None

    def _classes(self, listed: dict[str, _Listed], problems: Problems) -> list[str]:
        seen = sorted({label for image in listed.values() for label in image.rles}, key=natural)
        if self.data.classes:
            if extra := [label for label in seen if label not in self.data.classes]:
                raise CloudsegError(f"{self.path} has classes that data.classes lacks: {some(extra)}. Add them.")
            return list(self.data.classes)
        if not seen and not problems.found and all(image.size for image in listed.values()):
            raise CloudsegError(f"{self.path} names no class in any row. Give the table of labels.")
        if len({folded(label) for label in seen}) < len(seen):
            raise CloudsegError(
                f"{self.path} has classes that differ only in case or in spaces: {some(seen, 20)}. "
                "Spell each one way, or list them all in data.classes."
            )
        return seen

    def _check_one_class(self) -> None:
        """A table that is read as one class must have no column that may hold several."""
        table = self.table.table
        if self.table.layout.class_column or self.data.classes:
            return
        id_at = table.column(self.table.layout.id_column)
        for position, column in enumerate(table.header):
            rows = [row for _, row in table.rows([])] if plain(column) in _MAY_HOLD_CLASSES else []
            found, images = {row[position] for row in rows} - {""}, {row[id_at] for row in rows}
            if len(found) > 1 and not len(found) == len(images) > 2:  # One for each image is another name of it.
                cause = f"The column '{column}' of {self.path} may hold classes: {some(sorted(found))}."
                raise ask(self.data, cause, {"class_column": column}, {"classes": [ONLY_CLASS]})

    def _check_it_is_whole(self, listed: dict[str, _Listed], classes: list[str], problems: Problems) -> None:
        images = {image_id: image for image_id, image in listed.items() if image.size}
        short = [image_id for image_id, image in images.items() if len(image.rles) < len(classes)]
        if not (
            self.table.layout.joined and short and any([EMPTY_RLE] in one.rles.values() for one in images.values())
        ):
            return
        fault = (
            f"{self.path.name} has rows for empty masks, yet for {counted(len(short), 'image')} ({some(short, 3)}) it "
            f"lacks some of its classes ({some(classes)})."
        )
        last = list(images)[-1]
        # A row that is cut within its class makes a class that no other image has.
        is_cut = any(
            all(label not in images[name].rles for name in images if name != last) for label in images[last].rles
        )
        if (short == [last] and len(images) > 2) or (is_cut and [EMPTY_RLE] in images[last].rles.values()):
            raise CloudsegError(f"{fault} The file seems cut short. Download it again, or add the rows.")
        problems.warn(f"{fault} Those masks are taken as empty.")
