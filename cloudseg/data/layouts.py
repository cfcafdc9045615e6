"""RLE tables: which column is which, and each row as (image, class, runs)."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cloudseg.config import DataConfig
from cloudseg.data.tables import Table, plain

ONLY_CLASS = "mask"
"""The class of a table that names none."""

_IDS = ("Image_Label", "ImageId_ClassId", "ImageId", "img", "image", "filename", "id")
_JOINED = ("Image_Label", "ImageId_ClassId")
_CLASSES = ("ClassId", "class", "class_name", "category", "category_id")
_RLES = ("EncodedPixels", "rle_mask", "rle")


@dataclass(frozen=True)
class Layout:
    """Column names. Where `class_column` is `id_column`, its cells read `<image>_<class>`."""

    id_column: str
    class_column: str | None
    rle_column: str

    @property
    def joined(self) -> bool:
        return self.class_column == self.id_column

    @property
    def preset(self) -> str:
        """The `data` preset of the competition that has this header."""
        if self.id_column == "Image_Label":
            return "clouds"
        if self.class_column in ("ImageId_ClassId", "ClassId"):
            return "severstal"
        known = {("id", "rle_mask"): "tgs_salt", ("img", "rle_mask"): "carvana"}
        return known.get((self.id_column, self.rle_column), "generic")

    @property
    def row_for_each_object(self) -> bool:
        return self.preset == "generic" and not self.class_column

    @property
    def order(self) -> str:
        return "rows" if self.preset == "carvana" else "columns"

    @property
    def metric_note(self) -> str | None:
        if self.class_column or self.preset == "carvana":
            return None
        return (
            "Competitions with this table layout (Airbus, Data Science Bowl, TGS Salt) score single objects or use "
            "another metric. cloudseg reports Dice on the union of an image's masks, and submits that union."
        )


def _recognise(header: list[str], data: DataConfig) -> Layout | None:
    def first(chosen: str | None, usual: tuple[str, ...]) -> str | None:
        return next((name for name in (chosen, *usual) if name and plain(name) in header), None)

    id_column, rle_column = first(data.id_column, _IDS), first(data.rle_column, _RLES)
    if not (id_column and rle_column):
        return None
    return Layout(id_column, id_column if id_column in _JOINED else first(data.class_column, _CLASSES), rle_column)


@dataclass(frozen=True)
class Row:
    place: str
    image: str
    label: str
    rle: str
    cells: list[str]


class RleTable:
    """A label table, a sample or a submission."""

    def __init__(self, path: Path, data: DataConfig | None = None) -> None:
        data = data or DataConfig()
        expected = (
            f"an id column ({', '.join(_IDS)}) and a column of runs ({', '.join(_RLES)}). "
            "For other names, set data.id_column, data.rle_column and data.class_column "
            "(for check and score: --id-column and so on)"
        )
        self.path = path
        self.table = Table.open(path, lambda header: _recognise(header, data), expected)
        layout = _recognise([plain(name) for name in self.table.header], data)
        assert layout
        self.layout = layout

    @property
    def columns(self) -> list[int]:
        """The places of the columns that mean something, from left to right."""
        return sorted({self.table.column(name) for name in vars(self.layout).values() if name})

    def rows(self, problems: list[str]) -> Iterator[Row]:
        layout, column = self.layout, self.table.column
        id_at, rle_at = column(layout.id_column), column(layout.rle_column)
        class_at = column(layout.class_column) if layout.class_column else None
        for line, cells in self.table.rows(problems):
            place = f"{self.path.name}, line {line} ({cells[id_at][:100]})"
            if layout.joined:
                image, _, label = cells[id_at].rpartition("_")
            else:
                image, label = cells[id_at], ONLY_CLASS if class_at is None else cells[class_at]
                # pandas writes whole numbers as 1.0 once their column has a blank.
                label = label.removesuffix(".0") if label.removesuffix(".0").isdecimal() else label
            if not image:
                problems.append(f"{place}: {'expected <image>_<class>' if layout.joined else 'no image id'}")
            elif not label and (layout.joined or cells[rle_at]):
                problems.append(f"{place}: no class")
            else:
                yield Row(place, composed(image), composed(label), cells[rle_at], cells)


def composed(name: str) -> str:
    """One spelling for accents: macOS splits them from their letters in file names."""
    return unicodedata.normalize("NFC", name)
