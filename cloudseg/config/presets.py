"""The presets' files, and what the `data` presets say about their competitions' tables.

This reads plain YAML, so that `cloudseg.prepare` recognises a competition's table without Hydra.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

_PACKAGE = Path(__file__).parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


@dataclass(frozen=True)
class KnownHeader:
    """An entry of a preset's `data.headers`. A column that is None may have any name."""

    preset: str
    order: str
    """The preset's pixel order."""
    id_column: str | None = None
    class_column: str | None = None
    rle_column: str | None = None
    row_for_each_object: bool = False
    ids: str | None = None
    """What its ids start with, where other competitions have the same header. Only `check` and `score` look."""
    note: str | None = None
    """Printed for a table with this header that has no classes."""

    @property
    def joined(self) -> bool:
        """Whether one column holds both the image and the class, as `<image>_<class>`."""
        return self.id_column is not None and self.id_column == self.class_column

    def matches(self, id_column: str, class_column: str | None, rle_column: str) -> bool:
        pairs = (self.id_column, id_column), (self.class_column, class_column), (self.rle_column, rle_column)
        return not self.ids and all(wanted in (None, found) for wanted, found in pairs)


@cache
def default_data_preset() -> str:
    defaults = yaml.safe_load((CONF / "config.yaml").read_bytes())["defaults"]
    return next(entry["data"] for entry in defaults if isinstance(entry, dict) and "data" in entry)


@cache
def known_headers() -> list[KnownHeader]:
    """Every preset's headers, the most particular first. The last one matches any table."""
    headers = []
    for path in sorted((CONF / "data").glob("*.yaml")):
        data = yaml.safe_load(path.read_bytes())["data"]
        headers += [KnownHeader(path.stem, data.get("order", "columns"), **each) for each in data.get("headers", [])]
    return sorted(
        headers, key=lambda each: (not each.joined, not each.class_column, not each.id_column, not each.rle_column)
    )
