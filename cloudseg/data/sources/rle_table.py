"""Image files with an RLE table: Kaggle's layout."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from cloudseg.config.schema import DataConfig
from cloudseg.data.catalog import EMPTY_RLE, Catalog, Entry, check_class_count, pack, unpack
from cloudseg.data.formats.rle_tables import RleTable, Row
from cloudseg.data.formats.tables import plain
from cloudseg.data.sources.base import FileSource
from cloudseg.data.sources.locate import Finder, natural
from cloudseg.data.sources.plausibility import misfit_warning
from cloudseg.geometry import rle
from cloudseg.geometry.resize import parse_size
from cloudseg.system.errors import CloudsegError, counted, some


@dataclass
class _Listed:
    """An image as the table has described it so far."""

    entry: Entry | None
    rles: dict[str, list[bytes]] = field(default_factory=dict)
    group: str | None = None


class RleSource(FileSource):
    kind = "RleSource"

    def __init__(self, images: Path, table: Path, data: DataConfig, cache: Path | None) -> None:
        super().__init__(images, data, cache)
        self.place = table.parent
        self.table = RleTable(table, data)
        for name in filter(None, (data.id_column, data.class_column, data.rle_column, data.group_column)):
            self.table.table.column(name)  # A column that was named must be there.

    def contents(self) -> object:
        table = self.hashed([self.table.path], self.cache)[self.table.path]
        return super().contents(), table, *self.in_the_sample

    def scan(self) -> Catalog:
        listed = self._read_rows()
        classes = self._classes(listed)
        entries, notes = self._entries(listed, classes)
        order = self.table.layout.known.order if self.data.order == "auto" else self.data.order
        if message := misfit_warning(entries, order, self.table.path, size_is_set=bool(self.data.label_size)):
            self.problems.warnings.append(message)
        self._warn_of_odd_classes(listed, classes)
        if self.table.layout.note and self.data.name == "generic" and not self.data.objects:
            notes.append(self.table.layout.note)
        return Catalog(entries, classes, order, notes)

    def _read_rows(self) -> dict[str, _Listed]:
        found = self.problems
        find = Finder(self.paths)
        listed = dict[str, _Listed]()
        missing = set[str]()
        labels = set[str]()
        at_excel_limit = []
        longest = 0
        for row in self.table.rows(found.rows):
            if row.label not in labels:
                labels.add(row.label)
                check_class_count(labels - {""}, self.table.path)
            try:
                name = find(row.image)
            except CloudsegError as error:
                if row.image not in missing:
                    found.images.append(f"{row.place}: {error}")
                missing.add(row.image)
                name = ""
            if name not in listed:
                listed[name] = _Listed(self._entry(name) if name else None)
            try:
                self._add(row, listed[name])
            except CloudsegError as error:
                found.rows.append(f"{row.place}: {error}")
                continue
            longest = max(longest, len(row.rle))
            if len(row.rle) in rle.EXCEL_CELLS:
                at_excel_limit.append(f"{row.place}: {rle.EXCEL_CUT}; if this is it, add data.trust_long_cells=true")
        # A longer cell would show that the table never went through Excel.
        if longest in rle.EXCEL_CELLS and not self.data.trust_long_cells:
            found.rows += at_excel_limit
        if not listed and not found.rows:
            raise CloudsegError(f"{self.table.path} has a header but no rows. Give the table of labels.")
        return listed

    def _entry(self, name: str) -> Entry | None:
        entry = self.unlabelled(name)
        if entry and self.data.label_size:
            return replace(entry, label_size=parse_size(self.data.label_size, "data.label_size"))
        return entry

    def _add(self, row: Row, image: _Listed) -> None:
        edges = rle.parse(row.rle, dialect=self.table.dialect)
        if image.entry is None:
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
        if parts and (self.table.layout.joined or packed == parts[-1] or packed == parts[0]):
            self.problems.duplicates.append(f"{row.place}: a duplicate row for this mask")
        parts.append(packed)
        try:
            rle.check_inside(edges, image.entry.label_size)
        except CloudsegError as error:
            raise CloudsegError(f"{error}; if the table is for another size, set data.label_size") from None

    def _classes(self, listed: dict[str, _Listed]) -> list[str]:
        seen = sorted({label for image in listed.values() for label in image.rles}, key=natural)
        if self.data.classes:
            if extra := [label for label in seen if label not in self.data.classes]:
                raise CloudsegError(f"{self.table.path} has classes that data.classes lacks: {some(extra)}. Add them.")
            return list(self.data.classes)
        if not seen and not self.problems.rows and not self.problems.images:
            raise CloudsegError(f"{self.table.path} names no class in any row. Give the table of labels.")
        if len({label.casefold() for label in seen}) < len(seen):
            raise CloudsegError(
                f"{self.table.path} has classes that differ only in case: {some(seen, 20)}. "
                "Spell each one way, or list them all in data.classes."
            )
        return seen

    def _warn_of_odd_classes(self, listed: dict[str, _Listed], classes: list[str]) -> None:
        layout = self.table.layout
        name = self.table.path.name
        unused = [column for column in self.table.table.header if plain(column) in ("label", "type", "kind", "name")]
        if unused and not layout.class_column:
            self.problems.warn(f"{name} is read as one class. If '{unused[0]}' holds classes, set data.class_column.")
        images = [image for image in listed.values() if image.entry]
        short = [image.entry.id for image in images if image.entry and len(image.rles) < len(classes)]
        if layout.joined and short and any([EMPTY_RLE] in image.rles.values() for image in images):
            self.problems.warn(
                f"{name} has rows for empty masks, yet for {counted(len(short), 'image')} ({some(short, 3)}) it "
                f"lacks some of its classes ({some(classes)}). Those masks are taken as empty. Is the file cut short?"
            )

    def _entries(self, listed: dict[str, _Listed], classes: list[str]) -> tuple[list[Entry], list[str]]:
        # Where every (image, class) pair has a row, an image without one is unlabelled, not clean.
        sequences = self.data.frames > 1
        clean = self.data.unlisted == "empty" or (
            self.data.unlisted == "auto" and not self.table.layout.joined and not sequences
        )
        rows_are_objects = self.data.objects and any(
            len(set(parts)) > 1 for image in listed.values() for parts in image.rles.values()
        )
        entries = []
        index_of = {label: index for index, label in enumerate(classes)}
        test, notes = self.without_test_images(name for name in self.paths if name not in listed)
        for name in self.paths:
            if image := listed.get(name):
                rles = {index_of[label]: _united(parts) for label, parts in image.rles.items()}
                present = {label: packed for label, packed in rles.items() if packed != EMPTY_RLE}
                objects = {
                    index_of[label]: [part for part in dict.fromkeys(parts) if part != EMPTY_RLE]
                    for label, parts in image.rles.items()
                    if rows_are_objects and index_of[label] in present
                }
                if image.entry:
                    entries.append(
                        replace(image.entry, rles=present, objects=objects, labelled=True, group=image.group)
                    )
            elif (clean or sequences) and name not in test and (entry := self._entry(name)):
                entries.append(replace(entry, labelled=clean))
        unlisted = [name for name in self.paths if name not in listed and name not in test]
        if not unlisted or sequences:
            return entries, notes
        taken = "taken as empty (data.unlisted=skip leaves them out)"
        left = "left out (data.unlisted=empty takes them as empty)"
        note = f"{counted(len(unlisted), 'image')} without a row in {self.table.path.name} ({some(unlisted, 3)})"
        return entries, [*notes, f"{note}: {taken if clean else left}."]


def _united(parts: list[bytes]) -> bytes:
    return parts[0] if len(parts) == 1 else pack(rle.union([unpack(part) for part in parts]))
