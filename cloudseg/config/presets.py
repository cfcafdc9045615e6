"""The presets' files, and what the `data` presets say about their competitions' tables.

This reads plain YAML, so that `cloudseg.prepare` recognises a competition's table without Hydra.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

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
    file: str | None = None
    """The name of its table, where other competitions have the same header."""
    note: str | None = None
    """Printed for a table with this header that has no classes."""

    @property
    def joined(self) -> bool:
        """Whether one column holds both the image and the class, as `<image>_<class>`."""
        return self.id_column is not None and self.id_column == self.class_column

    def matches(self, id_column: str, class_column: str | None, rle_column: str, file: str) -> bool:
        pairs = (
            (self.id_column, id_column),
            (self.class_column, class_column),
            (self.rle_column, rle_column),
            (self.file, file),
        )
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
        headers,
        key=lambda each: (
            not each.joined,
            not each.class_column,
            not each.id_column,
            not each.rle_column,
            not each.file,
        ),
    )


def _experiment(name: str) -> tuple[list[Any], dict[str, Any]]:
    """The `defaults` of a built-in experiment, and the values that it sets, by their keys."""
    path = CONF / "experiment" / f"{name}.yaml"
    preset = (yaml.safe_load(path.read_bytes()) if path in (CONF / "experiment").iterdir() else None) or {}
    defaults = preset.pop("defaults", [])
    values: dict[str, Any] = {}
    for key, value in preset.items():
        values |= {f"{key}.{inner}": each for inner, each in value.items()} if isinstance(value, dict) else {key: value}
    return defaults, values


def competition_settings(name: str) -> dict[str, Any]:
    """The keys that say how a competition is scored, from the experiment that has the name of its data preset."""
    _, values = _experiment(name)
    return {key: values[key] for key in ("task", "metric", "data.volumes", "data.voxel_size") if key in values}


def beside_auto(experiment: str) -> dict[str, Any] | None:
    """What an experiment that builds on `auto` sets beside it. It is None for one that is not planned."""
    defaults, values = _experiment(experiment)
    if "auto" not in (experiment, *defaults):
        return None
    groups = [item for each in defaults if isinstance(each, dict) for item in each.items()]
    return {group.removeprefix("override /"): choice for group, choice in groups} | values
