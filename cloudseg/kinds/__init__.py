"""The table of the kinds of data. Each has a folder, which nothing else imports. `base.py` says what a kind owns."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cloudseg.data.formats.reading import Reading
    from cloudseg.kinds.base import Kind

KINDS = ("image", "volume", "scene")
"""The names of the folders. Data is of the first kind unless another claims it."""
_IN_A_LINE = {"volume": "grid", "scene": "region"}
_IN_A_READING = {"volume": "volume_windows", "scene": "by_window"}
"""The field that shows each kind in what a run or a pack has stored."""


@cache
def kind_named(name: str = KINDS[0]) -> "Kind":
    kind: Kind = import_module(f"cloudseg.kinds.{name}.kind").KIND
    return kind


def all_kinds() -> list["Kind"]:
    return list(map(kind_named, KINDS))


def kind_of_line(line: dict[str, Any]) -> "Kind":
    """The kind of an entry in a catalog's file."""
    return kind_named(next((name for name, field in _IN_A_LINE.items() if field in line), KINDS[0]))


def kind_of_reading(reading: "Reading") -> "Kind":
    return kind_named(next((name for name, field in _IN_A_READING.items() if getattr(reading, field)), KINDS[0]))
