"""Which data a command means: the preset that fits its table, the competition's files, or else the demo."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from cloudseg.config.data_schema import OWN_SPLIT, DataConfig
from cloudseg.config.keys import settings
from cloudseg.config.limits import OF_A_PLAN, OF_OTHER_SETTINGS, enforce
from cloudseg.config.overrides import key_of, quote, spelt
from cloudseg.config.presets import beside_auto, competition_settings, default_data_preset, known_headers
from cloudseg.config.schema import Config
from cloudseg.data.files import locate
from cloudseg.data.finding.layout import Discovery
from cloudseg.data.formats.rle_tables import RleTable
from cloudseg.data.sources.demo import demo_root
from cloudseg.geometry.resize import parse_size
from cloudseg.overrides.compose import to_config
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError

NO_DATA = """\
The competition's files were not found in data/ or in Kaggle's input folder. To get them, accept the rules at
https://www.kaggle.com/c/{kaggle} and run:
    kaggle competitions download -c {kaggle} -p data && unzip -q data/*.zip -d data
or name their folder with data.root=FOLDER. Using the drawn demo data instead, with a small model.
"""


def _experiment_of(overrides: Sequence[str]) -> str:
    return next((each.partition("=")[2].strip("'\"") for each in overrides[::-1] if key_of(each) == "experiment"), "")


def is_auto(overrides: Sequence[str]) -> bool:
    return beside_auto(_experiment_of(overrides)) is not None


def configure(
    overrides: Sequence[str], discover: Discovery | None = None, typed: Sequence[str] | None = None
) -> Config:
    """The configuration for these overrides, with its data found. Any of them that has no effect is named.

    `typed` are those that the user typed, if a plan has added others.
    """
    config = to_config(overrides)
    limits = [*OF_OTHER_SETTINGS, *config.data.target.task.limits, *[OF_A_PLAN] * (typed is None)]
    enforce(limits, config, list(map(key_of, overrides)))
    config = _as_typed(config, overrides, discover or Discovery())
    config.typed = list(map(key_of, overrides if typed is None else typed))
    return config


class Unplanned(NamedTuple):
    """A command with `experiment=auto`, before its plan."""

    config: Config
    settled: list[str]
    """The keys that the plan has to leave as they are."""
    implied: list[str]
    """The overrides that its experiment stands for, and those for the task and metric of a known competition."""


def unplanned(overrides: Sequence[str], discover: Discovery) -> Unplanned:
    typed, experiment = list(map(key_of, overrides)), _experiment_of(overrides)
    # trainer.epochs=auto needs the plan's minutes.
    own = [each for each in overrides if each != "trainer.epochs=auto" and key_of(each) != "experiment"]

    def untyped(settings: dict[str, Any]) -> list[str]:
        return [f"{key}={spelt(value)}" for key, value in settings.items() if key not in typed]

    if implied := untyped(beside_auto(experiment) or {}):
        say(f"experiment={experiment} stands for experiment=auto {shlex.join(implied)}")
        typed += map(key_of, implied)
    given = _as_typed(to_config([*implied, *own]), [*implied, *own], discover)
    known = {} if {"task", "metric", "data.volumes"} & set(typed) else competition_settings(given.data.name)
    if scored_by := untyped(known):
        say(f"This is the competition {given.data.name}: {shlex.join(scored_by)}")
        implied += scored_by
        given = _as_typed(to_config([*implied, *own]), [*implied, *own], discover)
    return Unplanned(given, [*typed, *known], implied)


def _as_typed(config: Config, overrides: Sequence[str], discover: Discovery) -> Config:
    """The configuration with its data found, and with what follows from which keys were typed."""
    typed = list(map(key_of, overrides))
    config = _with_its_data(config, overrides, discover)
    if {"fold", "folds"} & set(typed) and config.data.validation == OWN_SPLIT:  # Whoever asks for folds gets them.
        config.data.validation = None
    config.data.typed = [key for key in settings(config.data) if f"data.{key}" in typed]
    return config


def _with_its_data(config: Config, overrides: Sequence[str], discover: Discovery) -> Config:
    default = default_data_preset()
    data = config.data
    chosen = any(key_of(override) == "data" for override in overrides)
    if not (data.root or data.images or data.source or data.demo_images):
        if root := locate.search(data):
            config.data = data = replace(data, root=str(root.absolute()))
        elif data.name == default and not (data.labels or data.masks):
            _say_once(NO_DATA.format(kaggle=data.kaggle))
            overrides = [*(each for each in overrides if key_of(each) != "data"), "data=demo"]
            return _with_its_data(to_config(overrides), overrides, discover)
        else:
            raise CloudsegError(f"data={data.name} needs its files. Name their folder with data.root=FOLDER.")
    if not data.root and data.demo_images:
        root = demo_root(config.cache.folder, data.demo_images, parse_size(data.demo_size, "data.demo_size"))
        config.data = replace(data, root=str(root))
    elif not chosen and data.name == default:
        preset = discover(data).labels.preset
        if preset != default:
            config = to_config([*overrides, f"data={preset}"])
            config.data.root = data.root
    return config


def data_for_table(path: Path, preset: str | None, columns: dict[str, Any]) -> DataConfig:
    """How to read a table: as a preset or a YAML file says, or else as the competition that the table looks like."""
    overrides = [f"data={preset or _preset_of(path, DataConfig(**columns))}"]
    if preset and Path(preset).is_file():
        file = Path(preset).absolute()
        if file.parent.name != "data":
            raise CloudsegError(
                f"{preset} is a data preset, so it belongs in a folder that is named data. Move it there."
            )
        overrides = [f"hydra.searchpath=[{quote(f'file://{file.parents[1]}')}]", f"data={file.stem}"]
    return replace(to_config(overrides).data, **columns)


def _preset_of(path: Path, data: DataConfig) -> str:
    for known in known_headers():
        if known.ids and known.id_column and known.rle_column:
            with suppress(CloudsegError):
                rows = RleTable(path, replace(data, columns=[known.id_column, known.rle_column])).rows([])
                ours = takewhile(lambda row: row.image.startswith(str(known.ids)), rows)  # noqa: B023
                if any(row.rle == "-1" for row in ours):
                    return known.preset
    return RleTable(path, data).layout.known.preset


@cache
def _say_once(message: str) -> None:
    say(message)
