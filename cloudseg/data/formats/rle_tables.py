"""RLE tables: which column is which, and each row as (image, class, RLE)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.presets import KnownHeader, known_headers
from cloudseg.data.formats.rle_forms import RleForm, form_of
from cloudseg.data.formats.tables import Table, plain
from cloudseg.system.errors import CloudsegError
from cloudseg.system.names import composed

ONLY_CLASS = "mask"
"""The class of a table that names none."""

# Column names in common use, in the order of preference. The presets add their competitions' own.
_IDS = ("ImageId", "img", "image", "filename", "id")
_CLASSES = ("ClassId", "class", "class_name", "category", "category_id")
_RLES = ("EncodedPixels", "rle_mask", "rle")


def joined_columns() -> list[str]:
    """The presets' names for a column whose cells read `<image>_<class>`."""
    return [header.id_column for header in known_headers() if header.joined and header.id_column]


def _usual(column: str, common: tuple[str, ...]) -> list[str]:
    """The names that are tried for `id_column`, `class_column` or `rle_column`."""
    from_presets = [getattr(header, column) for header in known_headers() if not header.joined]
    joined = joined_columns() if column == "id_column" else []
    return list(dict.fromkeys(filter(None, [*joined, *common, *from_presets])))


@dataclass(frozen=True)
class TableLayout:
    """A table's column names. Where `class_column` is `id_column`, its cells read `<image>_<class>`."""

    id_column: str
    class_column: str | None
    rle_column: str
    file: str = ""
    is_own: bool = False
    """Whether the user named the column of runs. Then its name says nothing of the competition."""

    @property
    def joined(self) -> bool:
        return self.class_column == self.id_column

    @property
    def known(self) -> KnownHeader:
        """What the presets say about a table with these columns."""
        return next(
            each
            for each in known_headers()
            if each.matches(self.id_column, self.class_column, "" if self.is_own else self.rle_column, self.file)
        )

    @property
    def row_for_each_object(self) -> bool:
        return self.known.row_for_each_object and not self.class_column

    @property
    def note(self) -> str | None:
        return None if self.class_column else self.known.note


def _recognise(header: list[str], data: DataConfig) -> TableLayout | None:
    given = data.submission_columns or []
    keys = ["id_column", "class_column", "rle_column"] if len(given) == 3 else ["id_column", "rle_column"]
    submitted = dict(zip(keys, given))

    def first(column: str, common: tuple[str, ...]) -> str | None:
        names = getattr(data, column), submitted.get(column), *_usual(column, common)
        return next((name for name in names if name and plain(name) in header), None)

    id_column = first("id_column", _IDS)
    rle_column = first("rle_column", _RLES)
    if not (id_column and rle_column):
        return None
    class_column = id_column if id_column in joined_columns() else first("class_column", _CLASSES)
    return TableLayout(
        id_column, class_column, rle_column, is_own=rle_column == data.rle_column and rle_column not in _RLES
    )


@dataclass(frozen=True)
class Row:
    """A row of a table, or one object of a row that lists several."""

    place: str
    """The file and line, for messages."""
    image: str
    label: str
    rle: str
    cells: list[str]
    confidence: float | None = None


class RleTable:
    """A label table, a sample or a submission."""

    def __init__(self, path: Path, data: DataConfig | None = None) -> None:
        data = data or DataConfig()
        expected = (
            f"an id column ({', '.join(_usual('id_column', _IDS))}) and a column of runs ({', '.join(_RLES)}). "
            "For other names, set data.id_column, data.rle_column and data.class_column "
            "(for check and score: --id-column and so on). For a table without a header, set data.columns"
        )
        self.path = path
        self.table = Table.open(path, lambda header: _recognise(header, data), expected, data.columns)
        self.dialect = data.dialect
        layout = _recognise([plain(name) for name in self.table.header], data)
        if not layout:
            raise CloudsegError(f"data.columns must name {expected}.")
        self.layout = replace(layout, file=path.name)
        self.form = form_of(data)
        if not set(self.form.size_columns) <= set(map(plain, self.table.header)):  # Such as a table of labels.
            self.form = RleForm(data.dialect)

    @property
    def columns(self) -> list[int]:
        """The positions of the id, class and RLE columns, from left to right."""
        layout = self.layout
        return sorted(
            {self.table.column(name) for name in (layout.id_column, layout.class_column, layout.rle_column) if name}
        )

    def rows(self, problems: list[str], strict: bool = False) -> Iterator[Row]:
        """`strict` refuses cells that can be read, but are not in the competition's form."""
        layout = self.layout
        column = self.table.column
        id_at = column(layout.id_column)
        rle_at = column(layout.rle_column)
        class_at = column(layout.class_column) if layout.class_column else None
        size_at = list(map(column, self.form.size_columns))
        for line, cells in self.table.rows(problems):
            place = f"{self.path.name}, line {line} ({cells[id_at][:100]})"
            if layout.joined:
                image, _, label = cells[id_at].rpartition("_")
            else:
                image = cells[id_at]
                label = ONLY_CLASS if class_at is None else cells[class_at]
                # pandas writes whole numbers as 1.0 once their column has a blank.
                label = label.removesuffix(".0") if label.removesuffix(".0").isdecimal() else label
            if not image:
                problems.append(f"{place}: {'expected <image>_<class>' if layout.joined else 'no image id'}")
            elif not label and (layout.joined or cells[rle_at]):
                problems.append(f"{place}: no class")
            else:
                try:
                    found = self.form.read(cells[rle_at], [cells[at] for at in size_at], strict)
                except CloudsegError as error:
                    problems.append(f"{place}: {error}")
                    continue
                yield from (Row(place, composed(image), composed(label), text, cells, sure) for text, sure in found)
