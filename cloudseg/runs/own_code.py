"""A user's own code in a run: it is part of the hash, and a copy of it is kept in `code/`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from cloudseg.config.schema import Config
from cloudseg.runs.run import VERSION, Run
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import replacing, write_json
from cloudseg.system.plugins import is_import_path
from cloudseg.system.user_code import code_digest, files_of, sources_of

UNHASHED_IN_VERSION_1 = ("model.arch.code", "loss.custom.code", "augment.albumentations.code")
"""The first release hashed these classes by their names alone."""


def _transform_names(transforms: Any) -> Iterator[str]:
    for each in transforms if isinstance(transforms, list) else ():
        if isinstance(each, dict):
            yield str(each.get("name"))
            yield from _transform_names(each.get("transforms"))


def import_paths(config: Config) -> dict[str, list[str]]:
    """The import paths that a configuration holds, by key."""
    names = {
        "model.arch": [config.model.arch],
        "loss.custom": [config.loss.custom or ""],
        "augment.albumentations": list(_transform_names(config.augment.albumentations)),
        "trainer.optimizer": [config.trainer.optimizer],
        "trainer.schedule": [config.trainer.schedule],
        "downsample": [config.downsample],
        "metric": [config.metric.partition(":")[0]],
    }
    return {key: paths for key, each in names.items() if (paths := list(filter(is_import_path, each)))}


def _digests(config: Config) -> dict[str, str]:
    paths = (path for each in import_paths(config).values() for path in each)
    return {path: digest for path in paths if (digest := code_digest(path))}


def code_contents(config: Config) -> dict[str, str]:
    """What the user's own code adds to a run's hash."""
    digests = _digests(config)
    by_key = {key: [digests[path] for path in paths if path in digests] for key, paths in import_paths(config).items()}
    return {f"{key}.code": each[0] if len(each) == 1 else digest_of(each)[:10] for key, each in by_key.items() if each}


def keep_code(run: Run, config: Config) -> None:
    digests = _digests(config)
    for path in digests:
        for name, source in sources_of(path).items():
            file = run.code_folder / name
            if not (file.is_file() and file.read_bytes() == source):
                with replacing(file) as copy:
                    copy.write(source)
    if digests:
        write_json(run.path / "code.json", VERSION, digests)


def has_this_code(run: Run, config: Config, same_predictions: Callable[[Run], bool]) -> bool:
    """Whether a run whose hash does not cover its code is known to have the code that is here now.

    Files that are older than the run show it. So does a model that still gives the predictions that the run stored.
    """
    digests = _digests(config)
    if run.code_digests:
        return run.code_digests == digests
    files = {path: files_of(path).values() for path in digests}
    newer = [path for path, each in files.items() if not each or max(map(_last_change, each)) >= run.created]
    return not newer or (newer == [config.model.arch] and same_predictions(run))


def _last_change(file: Path) -> float:
    stat = file.stat()
    return max(stat.st_mtime, stat.st_ctime)  # The second moves when an older file takes this one's place.


def check_code_unchanged(run: Run, config: Config) -> None:
    """Refuse to train a fold with other code than the run began with."""
    digests = _digests(config)
    if edited := [path for path, digest in run.code_digests.items() if digests.get(path, digest) != digest]:
        raise CloudsegError(
            f"The code of {edited[0]} was edited while {run.path} was training. Put it back as it is in "
            f"{run.code_folder} to finish this run, or run the command again to start a new one."
        )
