"""A file of class names as rows, whatever its format. Each row is a name with an index, a colour, both or neither."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cloudseg.data.formats import matlab
from cloudseg.data.formats.stored import decoding
from cloudseg.data.formats.tables import plain, read_list
from cloudseg.data.labels.annotations.documents import expecting, read_json, read_yaml

_OF_THE_ROWS = ("labels", "classes", "categories", "id2label", "names")
_COLUMNS = (
    "(class|label)?(name|title)s?",
    "labels?|class(es)?",
    "(class|label)?(id|index|idx)|(pixel)?value",
    *("r|red", "g|green", "b|blue", "colou?r|rgb|hex"),
)
"""The columns that count, in the order in which a row has them."""
_NUMBERS = r"\d+(?:\s+\d+)*"


class NameRow(NamedTuple):
    name: str
    numbers: list[int]


def rows_in(path: Path) -> list[NameRow]:
    """Either all have as many numbers, or there are none."""
    lines = expecting(partial(_lines_of, path))
    table = [[cell.strip(" \"'()[]") for cell in re.split(r"[,;:|\t=]", line.rstrip(",;: \t"))] for line in lines]
    if all(len(cells) == 1 for cells in table):  # Spaces may part the numbers from the names, or lie within those.
        found = [
            re.fullmatch(rf'({_NUMBERS})\s+"?(.+?)"?', each) or re.fullmatch(rf"(.+?)\s+({_NUMBERS})", each)
            for each in lines
        ]
        rows = [_row(each.groups()) for each in found if each]
        if len({row.name for row in rows}) == len(lines):
            return _alike(rows)
        has_a_header = bool(lines) and re.fullmatch("|".join(_COLUMNS[:2]), plain(lines[0]))
        return [NameRow(each, []) for each in lines[bool(has_a_header) :]]
    first = next((at for at, cells in enumerate(table) if _row(cells).numbers), len(table))
    header, table = table[first - 1] if first else [], table[first:]
    if len(places := _places(header)) > 1 and all(len(cells) == len(header) for cells in table):
        table = [[cells[at] for at in places] for cells in table]
    return _alike([_row(cells) for cells in table])


def _places(header: Sequence[str]) -> list[int]:
    return [at for column in _COLUMNS for at, name in enumerate(header) if re.fullmatch(column, plain(name))]


def _alike(rows: list[NameRow]) -> list[NameRow]:
    return rows if len({len(row.numbers) for row in rows}) == 1 and all(row.name for row in rows) else []


def _row(cells: Iterable[str]) -> NameRow:
    """The first text among some cells, and their numbers. A colour such as #ff8000 is three."""
    texts, numbers = [], list[int]()
    for cell in filter(None, cells):
        if re.fullmatch("#[0-9a-fA-F]{6}", cell):
            numbers += bytes.fromhex(cell[1:])
        elif re.fullmatch(_NUMBERS, cell.removesuffix(".0")):
            numbers += map(int, cell.removesuffix(".0").split())
        else:
            texts.append(cell)
    return NameRow(next(iter(texts), ""), numbers)


def _lines_of(path: Path) -> list[str]:
    suffix = path.suffix.lower()
    if suffix == ".mat":
        with decoding(path):
            return matlab.texts_in(path)
    if suffix not in (".json", ".yaml", ".yml"):
        return [line for _, line in read_list(path)]
    content = read_json(path) if suffix == ".json" else read_yaml(path)
    content = next((content[key] for key in _OF_THE_ROWS if isinstance(content, dict) and key in content), content)

    def cells(value: Any) -> Iterable[str]:
        if isinstance(value, dict):
            value = [list(value.values())[at] for at in _places(list(value))]
        return (cell for each in value for cell in cells(each)) if isinstance(value, list | tuple) else [str(value)]

    return ["\t".join(cells(row)) for row in (content.items() if isinstance(content, dict) else content)]
