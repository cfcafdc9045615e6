"""The files beside masks that say what their values mean. Roboflow writes a legend, and so does `predict`."""

from contextlib import suppress
from pathlib import Path

from cloudseg.config.mask_values import BACKGROUND, IGNORE, ZERO, Value, number, parse_value, show_value
from cloudseg.data.formats.tables import Table, plain
from cloudseg.system.errors import CloudsegError, refuse

LEGEND = "_classes.csv"
GROUND = "_background.txt"
"""Beside predicted masks of one class each, it has the value of the background, if that is not 0."""


def read_legend(path: Path) -> dict[Value, str]:
    """The class of each value, in the order of the values."""
    table = Table.open(path, lambda header: "pixelvalue" in header, "'Pixel Value, Class'")
    value_at, name_at = table.column("Pixel Value"), table.column("Class")
    named, problems = dict[Value, str](), list[str]()
    for line, cells in table.rows(problems):
        with suppress(CloudsegError):
            if (name := cells[name_at]) and named.setdefault(parse_value(cells[value_at]), name) == name:
                continue
        problems.append(f"{table.path.name}, line {line}: expected a new value or colour, and its class")
    refuse(problems, table.path, "Mend it, or name the classes with data.classes.")
    return dict(sorted(named.items()))


def class_names(named: dict[Value, str], exclusive: bool) -> list[str]:
    """A legend's names, as `data.classes` would list them."""
    names = {value: name for value, name in named.items() if name != IGNORE}
    if not exclusive and plain(names.get(ZERO, "")) != BACKGROUND:
        names.pop(ZERO, None)
    return list(dict.fromkeys(names.values()))


def meanings_in(named: dict[Value, str], exclusive: bool) -> dict[str, str]:
    """A legend as `data.legend` has it. It is empty for plain indices, whose `class_names` say all."""
    first = int(ZERO not in named)
    if list(named) == [number(first + index) for index in range(len(named))] and not (first and exclusive):
        return {}
    is_ground = ZERO in named and (not exclusive or plain(named[ZERO]) == BACKGROUND)
    return {show_value(value): name for value, name in named.items()} | ({"0": BACKGROUND} if is_ground else {})
