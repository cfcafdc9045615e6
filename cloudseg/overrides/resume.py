"""`cloudseg train --resume RUN`: the configuration with which a run goes on."""

import copy
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cloudseg.config.keys import settings
from cloudseg.config.overrides import key_of
from cloudseg.config.schema import Config
from cloudseg.data.finding.layout import discover
from cloudseg.data.sources.demo import demo_root
from cloudseg.data.sources.recorded import recorded_source
from cloudseg.geometry.resize import parse_size
from cloudseg.overrides.compose import expand, to_config
from cloudseg.runs.fold import NOTHING_HELD_OUT, chosen_folds
from cloudseg.runs.folder import write_settings
from cloudseg.runs.names import resolved, run_folders
from cloudseg.runs.run import Run
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.files import advising, building, locked

_CIRCUMSTANCES = ("fold", "name", "report", "predict.submit", "cache.format", "data.test")
"""What may be set anew, besides paths and the keys of `trainer` that change no result."""
_FOR_ONE_COMMAND = ("output", "trainer.max_minutes", "trainer.pause_minutes")
_LEAST_MINUTES = 1
"""A shorter time limit would go on starting up, so it is not applied again."""


def resumed(place: str | os.PathLike[str], overrides: Sequence[str]) -> tuple[Config, Run]:
    """The run's own settings under the overrides, and the run: itself, or a copy of it if it cannot be written to."""
    changes = _changes(overrides)
    output = Path(changes.pop("output", Config().output)).expanduser()
    path = Path(place).expanduser()
    run = Run(_run_in(path) if path.exists() or not resolved(output / path).exists() else output / path)
    own = run.config.with_epochs(run.folder.epochs) if run.folder.epochs else run.config
    config = Config.from_dict(_changed(own.to_dict(), changes))
    if (config.fold == str(NOTHING_HELD_OUT)) == run.holds_out:
        raise CloudsegError(f"fold={config.fold} is another run than {run.path}. Train it without --resume.")
    config = _with_its_origins(_with_its_data(config, run), run)
    if "data.root" in changes:  # So that a wrong folder is refused before it is recorded.
        recorded_source(discover(config.data.without_added()), run.catalog, config.cache.folder)
    if not _is_writable(run.path):
        run = _copy(run, output)
    minutes = config.trainer.max_minutes or 0
    if "trainer.max_minutes" not in changes and minutes < _LEAST_MINUTES and config.trainer.epochs != "auto":
        config = replace(config, trainer=replace(config.trainer, max_minutes=None))
    config.trainer.pause_minutes = changes.get("trainer.pause_minutes")
    return replace(config, output=str(run.path.parent), resumes=str(run.path), typed=list(changes)), run


def _run_in(path: Path) -> Path:
    """A folder of runs, such as a notebook's output, stands for its one run, or its one that is unfinished."""
    found = run_folders(path)
    if len(found) < 2 or path in found:
        return found[0] if found else path
    unfinished = [each for each in found if not _is_complete(Run(each))]
    if len(unfinished) != 1:
        raise CloudsegError(f"{path} holds several runs: {some(unfinished or found)}. Name the one to go on with.")
    return unfinished[0]


def _is_complete(run: Run) -> bool:
    folds = [*chosen_folds(run.config.fold, run.fold_count), *run.folder.started]
    return all(run.folder.fold(each).is_complete for each in folds)


def _with_its_origins(config: Config, run: Run) -> Config:
    """A start or a teacher that is no longer where it was may have moved along with the run."""

    def found(place: str | None) -> str | None:
        beside = place and not resolved(Path(place)).exists() and resolved(run.path.parent / Path(place).name)
        return str(beside.absolute()) if beside and beside.exists() else place

    model, data = config.model, config.data
    return replace(
        config, model=replace(model, init_from=found(model.init_from)), data=replace(data, pseudo=found(data.pseudo))
    )


def remember(run: Run, overrides: Sequence[str]) -> None:
    """Keep what was set beside `--resume`, once it has worked. Later commands look there for the data."""
    lasting = {key: value for key, value in _changes(overrides).items() if key not in _FOR_ONE_COMMAND}
    with locked(run.path / "run"):
        write_settings(run.path, _changed(run.folder.stored_settings, lasting))


def _changes(overrides: Sequence[str]) -> dict[str, Any]:
    """The typed values, by their keys."""
    (typed,) = expand(overrides, multirun=False).values()
    known = settings(to_config(typed))
    for key in map(key_of, typed):
        setting = known.get(key)
        if not (
            setting and (setting.path or key in _CIRCUMSTANCES or (key.startswith("trainer.") and not setting.hashed))
        ):
            raise CloudsegError(
                f"--resume goes on with the run's own settings, so {key} cannot be set. Paths, hardware, the time "
                "limit and the fold can. To start from its weights with other settings, use model.init_from=RUN."
            )
    return {key: known[key].value for key in map(key_of, typed)}


def _changed(stored: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    values = copy.deepcopy(stored)
    for name, value in changes.items():
        section, _, key = name.rpartition(".")
        (values[section] if section else values)[key] = value
    return values


def _with_its_data(config: Config, run: Run) -> Config:
    data = config.data
    if not data.root or Path(data.root).exists():
        return config
    if not data.demo_images:
        raise CloudsegError(f"{run.path} was trained on {data.root}, which is not there. Add data.root=FOLDER.")
    root = demo_root(config.cache.folder, data.demo_images, parse_size(data.demo_size, "data.demo_size"))
    return replace(config, data=replace(data, root=str(root)))


def _is_writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK) and bool(folder.stat().st_mode & 0o222)  # The superuser may write anywhere.


def _copy(run: Run, output: Path) -> Run:
    """A copy that an earlier command made is taken as it is, since it may have come further."""
    target = output / run.path.resolve().name
    if target.resolve() == run.path.resolve():
        raise CloudsegError(f"{run.path} is read-only. Name another folder for its copy, with output=FOLDER.")
    with advising("Name it with output=FOLDER."), locked(target):
        if not target.exists():
            with building(target) as temporary:
                for file in filter(Path.is_file, run.path.rglob("*")):
                    (temporary / file.relative_to(run.path)).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, temporary / file.relative_to(run.path))
    copied = Run(target)
    if copied.identity.hash != run.identity.hash:
        raise CloudsegError(f"{target} is another run than {run.path}. Name another folder with output=FOLDER.")
    say(f"{run.path} is read-only, so it goes on in {target}")
    return copied
