"""Opening the runs below some folders, and sorting them by what they have to show."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from cloudseg.runs.names import resolved, run_folders
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError, some


def paths_of(given: Iterable[object]) -> list[Path]:
    """The folders that a function's arguments stand for: paths, runs, what has `paths`, and lists of those."""
    paths = []
    for each in given:
        if isinstance(each, str | os.PathLike):
            paths.append(Path(each).expanduser())
        elif isinstance(inner := getattr(each, "paths", each), Iterable) and not isinstance(inner, Mapping):
            paths += paths_of(inner)
        else:
            raise CloudsegError(
                f"Give a run, a model from cloudseg.load, the folder of a run or a pack, or a list of those; got "
                f"{type(each).__name__}."
            )
    return paths


def find_runs(folders: Iterable[str | os.PathLike[str]]) -> list[Run]:
    """The runs at or below each folder: folder by folder, and oldest first."""
    runs: dict[Path, Run] = {}
    for folder in map(resolved, map(Path, folders)):
        found = [Run(path) for path in run_folders(folder)]
        if not found:
            cause = "holds no runs" if folder.exists() else "does not exist"
            raise CloudsegError(f"{folder} {cause}. Give a folder that `cloudseg train` wrote to.")
        for run in sorted(found, key=lambda run: run.identity.created):
            runs.setdefault(run.path.resolve(), run)
    return list(runs.values())


class ByValidation(NamedTuple):
    scored: list[Run]
    full: list[Run]
    """The runs of `fold=full`, which will never have a score."""
    unfinished: list[Run]


def by_validation(runs: Iterable[Run]) -> ByValidation:
    found = ByValidation([], [], [])
    for run in runs:
        if not run.holds_out:
            found.full.append(run)
        elif run.folder.summary:
            found.scored.append(run)
        else:
            found.unfinished.append(run)
    return found


def folder_names(runs: Iterable[Run]) -> str:
    """The first few runs' folders, for a message."""
    return some(run.path.name for run in runs)
