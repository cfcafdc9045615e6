"""Groups from a table that describes the images, for labels that have no column of their own for them."""

from collections.abc import Sequence
from pathlib import Path

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.formats.rle_tables import composed
from cloudseg.data.formats.tables import Table, plain
from cloudseg.data.listing import Finder
from cloudseg.system.errors import CloudsegError, refuse

ID_COLUMNS = ("image", "imageid", "img", "filename", "file", "imagepath", "path", "id")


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
