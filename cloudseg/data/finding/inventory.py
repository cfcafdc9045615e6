"""The files of a download, sorted into series. The files of a series have paths of one form, and so one role."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from cloudseg.data.files.listing import natural, worth_entering
from cloudseg.data.files.patterns import shared_start
from cloudseg.data.files.split_names import split_of_folders
from cloudseg.data.finding.roles import names_a_role
from cloudseg.data.formats.arrays import ARRAY_SUFFIXES, arrays_in
from cloudseg.data.formats.images import SUFFIXES
from cloudseg.system.errors import CloudsegError
from cloudseg.system.extras import MissingPackage
from cloudseg.system.names import composed, folded
from cloudseg.system.sampling import spread

MOST_FILES = 1_000_000
_NOT_DATA = {"run.json", "pack.json", "store.json", "pyvenv.cfg", "inspect.png"}
"""A folder that has one of these files was written by a program, and is no part of the data."""
_COMMON = 0.02


@dataclass(eq=False, slots=True)
class File:
    path: Path
    folders: tuple[str, ...]
    """The way to it from the root."""
    name: str
    stem: str
    suffix: str
    split: str | None
    series: str = ""
    is_picture: bool = False

    @property
    def parts(self) -> tuple[str, ...]:
        return *self.folders, self.name


def files_at(root: Path, places: Iterable[Path]) -> list[File]:
    """Every file at or below these places, in natural order, each with its series."""
    found: dict[Path, File] = {}
    for place in places:
        for folder, names in _walk(place) if place.is_dir() else [(place.parent, [place.name])]:
            folders = tuple(map(composed, Path(os.path.relpath(folder, root)).parts))
            split = split_of_folders(folders if folder.is_relative_to(root) else folders[-2:])
            for name in names:
                stem, suffix = os.path.splitext(composed(name))  # noqa: PTH122
                path = folder / name
                found.setdefault(path, File(path, folders, composed(name), stem, suffix.lower(), split))
            if len(found) > MOST_FILES:
                raise CloudsegError(
                    f"{place} holds over {MOST_FILES:,} files, which is too many to search. Name a smaller folder with "
                    "data.root, or both data.images and data.masks."
                )
    files = list(found.values())
    _name_series(files)
    for series in by_series(files).values():
        is_picture = series[0].suffix in SUFFIXES and (
            series[0].suffix not in ARRAY_SUFFIXES or any(_has_arrays(file.path) for file in spread(series, 3))
        )
        for file in series:
            file.is_picture = is_picture
    return files


def _has_arrays(path: Path) -> bool:
    """A pickle has none, and nor has a list of names. A missing package is asked for only if the file is needed."""
    try:
        return bool(arrays_in(path))
    except CloudsegError as error:
        return isinstance(error, MissingPackage)


def _walk(top: Path) -> Iterable[tuple[Path, list[str]]]:
    for folder, below, names in os.walk(top, followlinks=True):
        here = Path(folder)
        if here != top and not _NOT_DATA.isdisjoint(names):
            below.clear()
            continue
        below[:] = sorted((name for name in below if worth_entering(here / name, top)), key=natural)
        yield here, sorted((name for name in names if not name.startswith(".")), key=natural)


@lru_cache(maxsize=4096)
def pieces_of(name: str) -> tuple[str, ...]:
    """A name's pieces between separators, with 0 for each number."""
    return tuple(re.split(r"[\W_]+", re.sub(r"\d+", "0", folded(name))))


def _name_series(files: Sequence[File]) -> None:
    """A series is named by its path, with * for each piece that few files have."""
    counts = Counter(
        piece for file in files for piece in {each for part in (*file.folders, file.stem) for each in pieces_of(part)}
    )
    least = max(3, _COMMON * len(files))
    kept = {piece for piece, count in counts.items() if count >= least or names_a_role(piece)}

    @lru_cache(maxsize=4096)
    def form(name: str) -> str:
        return re.sub(r"\*(_\*)+", "*", "_".join(each if each in kept else "*" for each in pieces_of(name)))

    for file in files:
        file.series = "/".join(map(form, (*file.folders, file.stem))) + file.suffix


def by_series(files: Iterable[File]) -> dict[str, list[File]]:
    found = defaultdict(list)
    for file in files:
        found[file.series].append(file)
    return found


def common_folders(files: Sequence[File]) -> tuple[str, ...]:
    """The way to the innermost folder that all these files lie below."""
    return shared_start({file.folders for file in files})
