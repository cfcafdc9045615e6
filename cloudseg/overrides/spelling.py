"""A configuration, spelt as a short command that gives it."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cloudseg.config.keys import Form, settings
from cloudseg.config.overrides import key_of, spelt
from cloudseg.config.presets import CONF
from cloudseg.config.schema import Config
from cloudseg.overrides.compose import to_config
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError

_OF_THE_MACHINE = (
    "cache.dir",
    "output",
    "name",
    "predict.submit",
    "fold",
    "tiers",
    "data.root",
    "data.name",
    "data.search",
    "data.headers",
)


def _without_folders(paths: Any) -> Any:
    if isinstance(paths, list):
        return [Path(each).name for each in paths]
    return Path(paths).name if paths and Path(paths).is_absolute() else paths


def _extra(config: Config, presets: list[str], here: bool) -> list[str]:
    """The overrides that, after `presets`, give the same run as `config`."""
    given = settings(to_config(presets))
    overrides = []
    for name, setting in settings(config).items():
        section = name.partition(".")[0]
        matters = setting.hashed or section != "trainer" or config.trainer.epochs == "auto"
        of_the_machine = name in _OF_THE_MACHINE or section == "export"
        if setting.value == given[name].value or of_the_machine or not matters:
            continue
        value = _without_folders(setting.value) if setting.path and not here else setting.value
        if setting.form is Form.ARGUMENTS:
            overrides += [f"~{name}.{each}" for each in given[name].value if each not in value]
            overrides += [f"{name}.{each}={spelt(item)}" for each, item in value.items()]
        else:
            overrides.append(f"{name}={spelt(value)}")
    return overrides


def overrides_of(run: Run, here: bool = False) -> list[str]:
    """Those that train this run, from the presets that leave the least to add.

    With `here` they have this machine's paths. Otherwise they have none, and can be shown to anyone.
    """
    config = run.config
    data = [f"data={config.data.name if (CONF / 'data' / f'{config.data.name}.yaml').is_file() else 'generic'}"]
    overrides = [*data, *_extra(config, data, here)]
    for file in sorted(CONF.glob("experiment/*.yaml")):
        if "/data:" in (text := file.read_text("utf-8")) and f"/data: {config.data.name}\n" not in text:
            continue  # It is another competition's.
        presets = [*data, f"experiment={file.stem}"]
        with suppress(CloudsegError):  # Not every experiment suits every task.
            overrides = min(overrides, [*presets, *_extra(config, presets, here)], key=len)
    places = {} if config.data.demo_images else {"data.root": config.data.root if here else "FOLDER"}
    if here:
        places |= {"cache.dir": config.cache.dir, "output": str(run.path.parent)}
    return [*overrides, *(f"{key}={spelt(path)}" for key, path in places.items() if path), _folds_of(run)]


def _folds_of(run: Run) -> str:
    folds = run.folder.finished
    return f"fold={'all' if len(folds) == run.fold_count else ','.join(map(str, folds))}"


def _as_typed(run: Run, typed: Sequence[str]) -> Iterator[str]:
    """What was typed, less this machine's paths. Several commands may each have trained some of the folds."""
    known, has_one_fold = settings(run.config), len(run.folder.finished) == 1
    for override in typed:
        key = key_of(override)
        if key == "data.root":
            yield "data.root=FOLDER"
        elif key in ("cache.dir", "output", "name") or key.startswith("hydra") or (key == "fold" and not has_one_fold):
            continue
        else:
            yield f"{key}={spelt(_without_folders(known[key].value))}" if key in known and known[key].path else override
    if not has_one_fold:
        yield _folds_of(run)


def command_of(run: Run) -> str:
    """The command that was typed, or one that gives the same run if that is not on record."""
    typed = run.folder.label.command
    overrides = overrides_of(run) if typed is None else list(_as_typed(run, typed))
    is_a_sweep = any(each.startswith("fold=") and "," in each for each in overrides)
    return shlex.join(["cloudseg", "train", *(["-m"] if is_a_sweep else []), *overrides])
