"""`cloudseg check`: whether Kaggle would accept a submission."""

from dataclasses import replace
from pathlib import Path

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.cases.packed import EMPTY_RLE, pack, unpack
from cloudseg.data.formats.rle_tables import RleTable
from cloudseg.geometry import rle
from cloudseg.geometry.resize import Size
from cloudseg.submission.rows import ANY_CLASS, Pair, pair_name
from cloudseg.system.errors import CloudsegError, counted, refuse, some, warn
from cloudseg.system.names import composed

_SHOWN = 20
_DUPLICATE = "a duplicate row (if each row is an object, add --objects)"


def check(path: Path, sample: Path, size: Size | None, data: DataConfig | None = None) -> int:
    """Check a submission against the sample, and return its count of rows. One error lists the problems."""
    data = data or DataConfig()
    file = RleTable(path, replace(data, columns=None))
    # A row for each object is allowed if the preset scores objects, or if it says nothing and the header allows it.
    objects = data.target.keeps_objects or (file.layout.row_for_each_object and not data.submission_columns)
    # A column of classes leaves it open, since competitions of both kinds have one.
    unknown = bool(file.layout.class_column) and not (
        objects or file.form.lists_objects or file.layout.joined or data.submission_columns
    )
    wanted = RleTable(sample, data)
    sample_problems: list[str] = []
    pairs = dict.fromkeys((row.image, row.label) for row in wanted.rows(sample_problems))
    refuse(sample_problems, sample, "Give the competition's own sample.")
    any_class = not wanted.layout.joined and {label for _, label in pairs} == {ANY_CLASS}

    problems = _form_problems(file, wanted, data.submission_columns) or _row_problems(file, wanted)
    count = 0
    strangers = list[str]()
    seen: dict[Pair, list[bytes]] = {}
    places = dict[Pair, str]()
    lists_objects = file.form.lists_objects  # Then a mask has one row, and its objects may overlap.
    for row in file.rows(problems, strict=True):
        is_first_row = places.setdefault((row.image, row.label), row.place) == row.place
        parts = seen.setdefault((row.image, row.label), [])
        if not (parts and is_first_row):
            count += 1
        parts.append(EMPTY_RLE)
        if (row.image, ANY_CLASS if any_class else row.label) not in pairs:
            strangers.append(row.place)
            continue
        try:
            if not is_first_row and (lists_objects or not (objects or unknown)):
                raise CloudsegError("a duplicate row" if lists_objects else _DUPLICATE)
            edges = rle.parse(row.rle, strict=True, dialect=data.dialect)
            if size:
                rle.check_inside(edges, size)
            if (objects or unknown) and not lists_objects:
                parts[-1] = pack(edges)
            if unknown and len(parts) > 1 and (EMPTY_RLE in (parts[0], parts[-1]) or parts[0] == parts[-1]):
                parts.pop()
                raise CloudsegError("a duplicate row")
        except CloudsegError as error:
            problems.append(f"{row.place}: {error}")
    problems += [
        f"{image}: its rows overlap"
        for (image, _), parts in seen.items()
        if len(parts) > 1 and rle.overlap(list(map(unpack, parts)))
    ]
    problems += [f"{place}: the sample has no such row" for place in strangers[:_SHOWN]]
    if len(strangers) > _SHOWN:  # The wrong file has thousands.
        problems.append(f"the sample lacks {counted(len(strangers) - _SHOWN, 'more row')} too")
    given = {(image, ANY_CLASS if any_class else label) for image, label in seen}
    if missing := [pair_name(pair, wanted) for pair in pairs if pair not in given]:
        problems.append(f"missing {counted(len(missing), 'row')} of the sample: {some(missing, _SHOWN)}")
    refuse(problems, path, "Kaggle would not accept this file.")
    if unknown and (several := [pair_name(pair, file) for pair, parts in seen.items() if len(parts) > 1]):
        warn(
            f"{path} has several rows for {some(several, 3)}. Kaggle takes that only where it scores single objects. "
            "If this competition does, add --objects."
        )
    return count


def _form_problems(file: RleTable, sample: RleTable, columns: list[str] | None) -> list[str]:
    """The faults of form that cloudseg can read past, and Kaggle's scorer cannot."""
    table = file.table
    header = [sample.table.header[column] for column in sample.columns]
    _, written = next(table.rows_as_written())
    faults = {
        f"its cells are separated by {table.delimiter!r}, not by commas": table.delimiter != ",",
        f"it is in {table.encoding.upper()}, not in UTF-8": table.encoding != "utf-8",
        f"its header is on line {table.header_line}, not on line 1": table.header_line != 1,
        f"its header is {','.join(written)}, and the sample's is {','.join(header)}": sorted(written)
        not in (
            sorted(columns or header),
            sorted(header),
            sorted(sample.table.header),
            sorted(next(sample.table.rows_as_written())[1]),
        ),
    }
    return [fault for fault, holds in faults.items() if holds]


def _row_problems(file: RleTable, sample: RleTable) -> list[str]:
    """The faults in rows that cloudseg can read past, and Kaggle's scorer cannot, such as spaces around an id."""
    id_at = file.table.column(file.layout.id_column)
    names = [column for column in file.columns if column != file.table.column(file.layout.rle_column)]
    ids = [row.cells[sample.table.column(sample.layout.id_column)] for row in sample.rows([])]
    spellings = {composed(name): name for name in ids}
    rows = file.table.rows_as_written()
    _, header = next(rows)
    problems = []
    for line, cells in rows:
        if [cell.strip() for cell in cells] == file.table.header:
            fault = "the header is repeated"
        elif len(cells) != len(header):
            fault = f"{counted(len(cells), 'cell')} under {len(header)} columns"
        elif not any(map(str.strip, cells)):
            fault = "it has separators and nothing else"
        elif any(cells[column] != cells[column].strip() for column in names):
            fault = "its id or class has spaces around it"
        elif spellings.get(composed(cells[id_at]), cells[id_at]) != cells[id_at]:
            fault = "its accents are encoded otherwise than in the sample"
        else:
            continue
        problems.append(f"{file.path.name}, line {line} ({cells[0][:100]}): {fault}")
    return problems
