"""A configuration, spelt as a short command that gives it."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from cloudseg.commands.overrides.compose import to_config
from cloudseg.config.keys import Form, settings
from cloudseg.config.overrides import spelt
from cloudseg.config.presets import CONF
from cloudseg.config.schema import Config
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


def _extra(config: Config, presets: list[str]) -> list[str]:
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
        if setting.path and isinstance(value, list):
            value = [Path(each).name for each in value]
        elif setting.path and value and Path(value).is_absolute():
            value = Path(value).name
        if setting.form is Form.ARGUMENTS:
            overrides += [f"~{name}.{each}" for each in given[name].value if each not in value]
            overrides += [f"{name}.{each}={spelt(item)}" for each, item in value.items()]
        else:
            overrides.append(f"{name}={spelt(value)}")
    return overrides


def command_of(run: Run) -> str:
    """The command that trains this run, from the presets that leave the least to add."""
    config = run.config
    data = [f"data={config.data.name if (CONF / 'data' / f'{config.data.name}.yaml').is_file() else 'generic'}"]
    overrides = [*data, *_extra(config, data)]
    for file in sorted(CONF.glob("experiment/*.yaml")):
        presets = [*data, f"experiment={file.stem}"]
        with suppress(CloudsegError):  # Not every experiment suits every task.
            overrides = min(overrides, [*presets, *_extra(config, presets)], key=len)
    folds = run.folder.finished
    fold = "all" if len(folds) == run.fold_count else ",".join(map(str, folds))
    root = [] if config.data.demo_images else ["data.root=FOLDER"]
    return shlex.join(["cloudseg", "train", *(["-m"] if "," in fold else []), *overrides, *root, f"fold={fold}"])
