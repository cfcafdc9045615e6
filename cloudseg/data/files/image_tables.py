"""Tables that describe the images: their groups, their patients and their splits."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.files import locate
from cloudseg.data.files.listing import Finder
from cloudseg.data.files.split_names import TRAIN, split_of_name, splits_of_ids
from cloudseg.data.formats.tables import Table, plain
from cloudseg.system.errors import CloudsegError, refuse
from cloudseg.system.names import composed, files_in, folded

ID_COLUMNS = ("image", "imageid", "img", "filename", "file", "imagepath", "path", "id")
TABLE_SUFFIXES = (".csv", ".tsv")
_ROWS_TRIED = 2000


def read_groups(path: Path, data: DataConfig, ids: Sequence[str], needed: Sequence[str]) -> dict[str, str]:
    """The value of `data.group_column` for each of `ids` that has a row. Those in `needed` must have one."""
    assert data.group_column
    id_columns = [plain(data.id_column)] if data.id_column else ID_COLUMNS
    expected = f"a column of images ({', '.join(id_columns)}), or another that data.id_column names"
    table = Table.open(path, lambda header: set(header) & set(id_columns), expected)
    id_at = table.first_column(id_columns)
    group_at = table.column(data.group_column)
    find = Finder(ids)
    groups = dict[str, str]()
    problems = list[str]()
    for line, cells in table.rows(problems):
        try:
            image = find(composed(cells[id_at]))
        except CloudsegError:
            continue  # The table may describe test images too.
        group = cells[group_at]
        if not group or groups.setdefault(image, group) != group:
            problems.append(f"{path.name}, line {line} ({image}): it needs one {data.group_column}; got {group!r}")
    problems += [f"{name}: it has no {data.group_column}" for name in needed if name not in groups]
    refuse(problems, path, "Give every training image one group, or remove data.group_column.")
    return groups


def described(data: DataConfig, ids: Callable[[], Sequence[str]], column: str) -> dict[str, str]:
    """What the data set's tables say of its images, in a column whose `plain` name matches a regular expression.

    The table of labels is looked at, and those at the top of the folder or of a split's.
    One without such a header says nothing. `ids` gives the images, and is called only if there is such a column.
    """
    root = locate.root_of(data)
    folders = (
        [root, *(each for each in root.iterdir() if split_of_name(each.name))] if data.root and root.is_dir() else []
    )
    beside = sorted(file for folder in folders for file in files_in(folder, *TABLE_SUFFIXES))
    splits = {each: split_of_name(each.parent.name) for each in beside if each.parent != root}
    beside = [each for each in beside if "submission" not in folded(each.name)]

    def within(split: str | None) -> Sequence[str]:
        """The same name may come again in another split."""
        found = splits_of_ids(ids()) if split else {}
        return [name for name in ids() if not split or found.get(name, data.split or TRAIN) == split]

    found = dict[str, str]()
    for path in dict.fromkeys(filter(None, [locate.table_of(data), *beside])):
        found = _column_of(path, data, partial(within, splits.get(path)), column) | found
    return found


def table_of_groups(data: DataConfig) -> Path | None:
    """The table that `data.labels` names, or else the one with a usual name."""
    return locate.table_of(data) or locate.table_of(replace(data, labels=None))


def has_column(data: DataConfig, name: str) -> bool:
    """Whether the table that `data.group_column` would be read from has a column."""
    with suppress(CloudsegError):
        path = table_of_groups(data)
        return bool(path and Table.open(path, lambda header: plain(name) in header, ""))
    return False


def _column_of(path: Path, data: DataConfig, ids: Callable[[], Sequence[str]], column: str) -> dict[str, str]:
    try:
        table = Table.open(path, lambda names: len(names) > 1 and any(re.fullmatch(column, each) for each in names), "")
    except CloudsegError:
        return {}
    header = [plain(name) for name in table.header]
    at = next(place for place, name in enumerate(header) if re.fullmatch(column, name))
    finder = Finder(ids())

    by_folder = defaultdict(list)
    for name in finder.ids:
        by_folder[folded(name.rpartition("/")[0].rpartition("/")[2])].append(name)

    @cache
    def images(cell: str) -> tuple[str, ...]:
        """A cell may name a case's folder."""
        with suppress(CloudsegError):
            return (finder(composed(cell)),)
        return tuple(by_folder.get(folded(cell), ())) if cell and not split_of_name(cell) else ()

    # The column of images is the one that names the most. A column of row numbers may name some by chance.
    first_rows = [cells for _, cells in islice(table.rows([]), _ROWS_TRIED)]
    usual = [plain(data.id_column)] if data.id_column else ID_COLUMNS
    others = [place for place, name in enumerate(header) if place != at and name not in ("", "index", "unnamed0")]
    if not others:
        return {}
    id_at = max(others, key=lambda place: (len({images(cells[place]) for cells in first_rows}), header[place] in usual))
    return {name: cells[at].strip() for _, cells in table.rows([]) for name in images(cells[id_at])}
