"""A configuration, spelt as a short command that gives it."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from cloudseg.config.keys import Form, settings
from cloudseg.config.overrides import spelt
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
        value: Any = setting.value
        if setting.path and not here and isinstance(value, list):
            value = [Path(each).name for each in value]
        elif setting.path and not here and value and Path(value).is_absolute():
            value = Path(value).name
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
        presets = [*data, f"experiment={file.stem}"]
        with suppress(CloudsegError):  # Not every experiment suits every task.
            overrides = min(overrides, [*presets, *_extra(config, presets, here)], key=len)
    folds = run.folder.finished
    fold = "all" if len(folds) == run.fold_count else ",".join(map(str, folds))
    places = {} if config.data.demo_images else {"data.root": config.data.root if here else "FOLDER"}
    if here:
        places |= {"cache.dir": config.cache.dir, "output": str(run.path.parent)}
    return [*overrides, *(f"{key}={spelt(path)}" for key, path in places.items() if path), f"fold={fold}"]


def command_of(run: Run) -> str:
    overrides = overrides_of(run)
    return shlex.join(["cloudseg", "train", *(["-m"] if "," in overrides[-1] else []), *overrides])
