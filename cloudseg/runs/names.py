"""Finding runs: those below a folder, and the one that a name or the start of a hash means."""

import os
from pathlib import Path

from cloudseg.runs.folder import read_label
from cloudseg.system.errors import CloudsegError, some

MANIFEST = "pack.json"
"""The file that makes a folder a pack."""
_SHORTEST_HASH = 3


def run_folders(top: Path) -> list[Path]:
    """The run folders at or below `top`. One that has lost its `run.json` counts, so that it is not passed over."""
    found = []
    for folder, below, files in os.walk(top):
        if {"run.json", "tally.npz"} & set(files):
            found.append(Path(folder))
            below[:] = [name for name in below if not name.startswith("fold-")]
    return sorted(found)


def is_pack(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def not_a_run(path: Path) -> CloudsegError:
    """The error for a path that was given in place of a run."""
    if is_pack(path):
        return CloudsegError(f"{path} is a pack, not a run. Give the run it was made from, or use `cloudseg predict`.")
    if path.is_file():
        return CloudsegError(f"{path} is a file, not a run folder. To name all the runs in a folder, write FOLDER/*/.")
    cause = "is not a run folder (it has no run.json)" if path.exists() else "does not exist"
    return CloudsegError(
        f"{path} {cause}. Give a run's folder, name or hash: `cloudseg runs` lists them. For a name that is not in "
        "runs/, write FOLDER/NAME."
    )


def resolved(path: Path) -> Path:
    """A path that exists, or else the run with that name or hash: beside the path, or in `runs` there."""
    if path.exists():
        return path
    place = next(folder for folder in path.parents if folder.exists())
    name = path.relative_to(place).as_posix()  # A name may have a slash in it.
    folders = sorted(file.parent for file in place.glob("*/run.json")) or run_folders(place / "runs")
    matches = [folder for folder in folders if name in (read_label(folder).name, folder.name)]
    if not matches and len(name) >= _SHORTEST_HASH and "/" not in name:
        matches = [folder for folder in folders if folder.name.rpartition("-")[2].startswith(name[:10])]
    if len(matches) > 1:
        raise CloudsegError(f"{path} could mean {some(matches)}. Give the folder, or more of its hash.")
    return matches[0] if matches else path
