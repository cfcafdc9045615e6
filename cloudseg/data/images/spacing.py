"""Each image's pixel spacing: as `data.spacing` gives it, or else from the image's own header."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, cast

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.files.image_tables import ID_COLUMNS, TABLE_SUFFIXES
from cloudseg.data.files.listing import stem
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.stored import Header
from cloudseg.data.formats.tables import Table, plain
from cloudseg.geometry.spacing import Spacing, spacing_of
from cloudseg.system.digests import stamp_of
from cloudseg.system.errors import CloudsegError, counted, refuse, some
from cloudseg.system.names import files_in, folded, state_of

_LEVELS = 3
"""Tables are looked for in an image's own folder, and in the two above it."""


class TypedSpacing(NamedTuple):
    """What `data.spacing` says: one spacing for all images, or where in a table each one's is."""

    for_all: Any
    column: str
    unit: str
    id_column: str | None

    @staticmethod
    def of(data: DataConfig) -> "TypedSpacing | None":
        column, _, unit = (data.spacing or "").rpartition(":")
        if data.spacing and not (column or data.typed_spacing(2)):
            raise CloudsegError(
                f"data.spacing={data.spacing} has three lengths, and these are images. Give one or two."
            )
        return TypedSpacing(data.typed_spacing(2), column, unit, data.id_column) if data.spacing else None


def spacing_for(path: Path | None, header: Header, reading: Reading, typed: TypedSpacing | None) -> Spacing | None:
    """The result is for the image the way up that `reading` has it."""
    if typed and typed.for_all and (reading.overrules_spacing or not header.spacing):
        return cast(Spacing, typed.for_all)
    if path and typed and typed.column and (spacing := listed_spacing(path, typed)):
        return spacing
    is_on_its_side = reading.upright and header.orientation > 4
    return header.spacing[::-1] if header.spacing and is_on_its_side else header.spacing


def listed_spacing(path: Path, typed: TypedSpacing) -> Spacing | None:
    name = stem(folded(path.name))
    found = (_spacings_in(table, stamp_of(table), typed).get(name) for table in _tables_near(path.absolute().parent))
    return next(filter(None, found), None)


def _tables_near(folder: Path) -> list[Path]:
    """The nearest come first, and among those one whose name is in the folder's, as test.csv is for test_images."""
    places = [folder, *folder.parents][:_LEVELS]
    way = "/".join(place.name for place in places[:-1]).casefold()
    return [
        table
        for place in places
        for table in sorted(_tables_in(place, state_of(place)), key=lambda each: each.stem.casefold() not in way)
    ]


@lru_cache(maxsize=64)
def _tables_in(folder: Path, state: object) -> list[Path]:
    return files_in(folder, *TABLE_SUFFIXES)


@lru_cache(maxsize=64)
def _spacings_in(path: Path, stamp: object, typed: TypedSpacing) -> dict[str, Spacing]:
    """By each image's name, without its folder and suffix. A table without the column gives none."""
    ids = [plain(typed.id_column), *ID_COLUMNS] if typed.id_column else ID_COLUMNS
    try:
        table = Table.open(path, lambda header: plain(typed.column) in header and set(header) & set(ids), "")
    except CloudsegError:
        return {}
    id_at, spacing_at = table.first_column(ids), table.column(typed.column)
    found = dict[str, Spacing]()
    problems = list[str]()
    for line, cells in table.rows(problems):
        name = stem(folded(cells[id_at]).replace("\\", "/").rpartition("/")[2])
        number = cells[spacing_at].replace(",", ".")
        spacing = spacing_of(number, number, typed.unit)
        if number and (not spacing or found.setdefault(name, spacing) != spacing):
            problems.append(f"{path.name}, line {line} ({name}): it needs one {typed.column} above 0; got {number!r}")
    refuse(problems, path, "Mend them, or remove data.spacing.")
    return found


def without_spacing(catalog: Catalog) -> list[str]:
    return [entry.id for entry in catalog.entries if not entry.spacing]


def check_spacing_is_known(catalog: Catalog, place: object) -> None:
    if unknown := without_spacing(catalog):
        raise CloudsegError(
            f"resize is a pixel spacing, and that of {counted(len(unknown), catalog.noun)} in {place} is not known "
            f"({some(unknown, 3)}). {catalog.kind.spacing_cure}"
        )
