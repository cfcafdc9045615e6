"""A table with a column of image files and a column of mask files."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.files import locate
from cloudseg.data.files.listing import stem
from cloudseg.data.formats.arrays import is_array_file
from cloudseg.data.formats.tables import Table, plain
from cloudseg.data.labels.base import LabelFormat
from cloudseg.data.labels.mask_files import MaskFiles
from cloudseg.data.labels.masks.pairing import MASK_WORDS
from cloudseg.data.labels.pairs import LabelFile, Pairs
from cloudseg.system.errors import CloudsegError, refuse
from cloudseg.system.names import composed, find_path

_IMAGE_COLUMN = re.compile(r"(sat)?(images?|imgs?|input|file)(paths?|file|name|filename)?|path")
_MASK_COLUMN = re.compile(rf"({MASK_WORDS}|target)(paths?|file|name|filename)?")


class PathTable(MaskFiles):
    settings = (*MaskFiles.settings, "group_column", "labels")

    def __init__(self, table: Table, data: DataConfig) -> None:
        super().__init__(table.path, data)
        self.table = table

    @classmethod
    def detect(cls, root: Path, data: DataConfig) -> LabelFormat | None:
        path = locate.find(data, "masks") if data.masks else locate.table_of(data)
        if not (path and path.is_file()) or is_array_file(path):
            return None
        table, first = _first_mask(path) or (None, "")
        return cls(table, data) if table and stem(first) != first else None

    @cached_property
    def pairs(self) -> Pairs:
        masks = None if self.data.masks else locate.find(self.data, "masks")
        return _pair_rows(self.table, locate.find(self.data, "images"), masks, self.data)


def path_columns(header: list[str]) -> tuple[int, int] | None:
    image, mask = (
        next((at for at, name in enumerate(header) if pattern.fullmatch(name)), None)
        for pattern in (_IMAGE_COLUMN, _MASK_COLUMN)
    )
    return None if image is None or mask is None else (image, mask)


def _first_mask(path: Path) -> tuple[Table, str] | None:
    """A table with a column of images and a column of masks, and the first mask that it gives, or else ""."""
    with suppress(CloudsegError):
        table = Table.open(path, path_columns, "")
        columns = path_columns([plain(name) for name in table.header])
        assert columns
        return table, next((cells[columns[1]] for _, cells in table.rows([]) if cells[columns[1]]), "")
    return None


def check_masks_are_listed(path: Path) -> None:
    """Raise an error if this is a table of paths whose column of masks is empty."""
    table, first = _first_mask(path) or (None, "")
    if table and not first:
        raise CloudsegError(
            f"{path} has a column for mask files, but it is empty in every row. Fill in each mask's path, or name "
            "the folder of masks with data.masks."
        )


def _pair_rows(table: Table, image_folder: Path | None, mask_folder: Path | None, data: DataConfig) -> Pairs:
    """The pairs that a table lists. A path starts from the table's folder, or else from the usual one."""
    columns = path_columns([plain(name) for name in table.header])
    assert columns

    def located(cell: str, folder: Path | None) -> Path:
        found = (find_path(each, cell) for each in (table.path.parent, folder) if each)
        return next(filter(None, found), table.path.parent / cell)

    pairs = Pairs({})
    problems = list[str]()
    for line, cells in table.rows(problems):
        image, mask = (cells[at].replace("\\", "/") for at in columns)
        name = composed(image)
        if not image:
            problems.append(f"{table.path.name}, line {line}: no image")
            continue
        pairs.images[name] = located(image, image_folder)
        if mask:
            pairs.files.setdefault(name, []).append(LabelFile(located(mask, mask_folder)))
        if data.group_column:
            pairs.groups[name] = cells[table.column(data.group_column)]
    refuse(problems, table.path, "Give each row an image and its mask.")
    return pairs
