"""Where a data set keeps its files, and which image an id means."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from cloudseg.config.schema import DataConfig
from cloudseg.data.formats.images import DICOM_SUFFIXES, SUFFIXES
from cloudseg.data.formats.rle_tables import composed
from cloudseg.data.formats.tables import read_list
from cloudseg.system.errors import CloudsegError, some

USUAL = {
    "labels": ("train.csv", "train_ship_segmentations_v2.csv", "stage1_train_labels.csv", "train_masks.csv"),
    "images": ("train_images", "train_v2", "stage1_train", "train/images", "images", "train", "images.npy"),
    "masks": (
        *("train_masks", "train/masks", "masks", "masks.npy"),
        *("trainannot", "train_labels", "train/labels", "train/annotations", "labels", "annotations"),
    ),
    "test_images": ("test_images", "test_v2", "stage1_test", "test/images", "test", "test_images.npy"),
    "sample": ("sample_submission.csv", "sample_submission_v2.csv", "stage1_sample_submission.csv"),
    "folds_file": (),
}


KAGGLE_INPUT = "/kaggle/input"
_KAGGLE_LAYOUTS = ("{slug}", "competitions/{slug}", "datasets/*/{slug}", "*/{slug}")


def root_of(data: DataConfig) -> Path:
    root = Path(data.root or ".").expanduser()
    if not root.exists():
        raise CloudsegError(f"data.root: {root} does not exist. Give the folder that holds the data.")
    if root.is_file() and root.suffix != ".npz":
        raise CloudsegError(f"data.root: {root} is a file. Give the folder that holds the data, unzipped.")
    return root


def find(data: DataConfig, part: str) -> Path | None:
    """The file or folder for a key of `USUAL`: the one that was typed, else one with a usual name."""
    root = root_of(data)
    if typed := getattr(data, part):
        for path in (root / Path(typed).expanduser(), Path(typed)):
            if path.exists():
                return path
        raise CloudsegError(f"data.{part}: {typed} does not exist, in {root} or here. Check the path.")
    if root.is_file():
        return root if part == "images" else None
    if data.root is None:
        return None
    if found := next((path for name in data.places.get(part, ()) for path in _matching(root, name)), None):
        return found
    names = (name + packing for name in USUAL[part] for packing in ("", ".zip", ".gz")[: 3 if ".csv" in name else 1])
    return next((root / name for name in names if (root / name).exists()), None)


def carried_to(root: Path, data: DataConfig, parts: Iterable[str]) -> dict[str, Any]:
    """These keys of `USUAL` for another root. A name that was typed for the old one holds only if it is there too."""
    typed = {part: getattr(data, part) for part in parts}
    return {
        part: name if name and not Path(name).is_absolute() and (root / name).exists() else None
        for part, name in typed.items()
    }


def _matching(root: Path, pattern: str) -> list[Path]:
    return [root] if pattern == "." else sorted(root.glob(pattern))


def require(data: DataConfig, part: str) -> Path:
    if path := find(data, part):
        return path
    root = root_of(data)
    holds = some(sorted(child.name for child in root.iterdir()), 10) if root.is_dir() else root.name
    if part == "labels" and find(DataConfig(root=str(root.absolute().parent)), part):
        holds += f". The folder above it has some: try data.root={root.absolute().parent}"
    if packed := next((root / f"{name}.zip" for name in USUAL[part] if (root / f"{name}.zip").exists()), None):
        raise CloudsegError(f"{packed} is packed. Unzip it, and name the folder that it gives with data.{part}=PATH.")
    raise CloudsegError(
        f"Found no {part.replace('_', ' ')} in {root}, which holds: {holds or 'nothing'}. "
        f"Name them with data.{part}=PATH, or use one of these names: {', '.join(USUAL[part])}."
    )


def validation_split(data: DataConfig, images: Path, masks: Path) -> tuple[str, Path, Path] | None:
    """The name, images and masks of a labelled split whose folders are named like these, with `val` for `train`."""
    root = root_of(data)
    if images.is_dir() and images.is_relative_to(root) and masks.is_relative_to(root):
        for name in ("val", "valid", "validation"):
            other = [root / str(path.relative_to(root)).replace("train", name) for path in (images, masks)]
            if other[0] != images and other[1] != masks and all(path.is_dir() for path in other):
                return name, other[0], other[1]
    return None


def search(data: DataConfig) -> Path | None:
    """The first folder that holds labels: of `data.search`, or else of the places where Kaggle mounts `data.kaggle`."""
    mounts = [f"{KAGGLE_INPUT}/{layout.format(slug=data.kaggle)}" for layout in _KAGGLE_LAYOUTS if data.kaggle]
    for pattern in [*data.search, *mounts]:
        start = Path(Path(pattern).anchor)
        for folder in sorted(start.glob(str(Path(pattern).relative_to(start)))):
            if folder.is_dir() and find(DataConfig(root=str(folder), places=data.places), "labels"):
                return folder
    return None


def natural(name: str) -> list[tuple[int, int, str]]:
    """A sort key that puts `2` before `10`. This order is part of every hash of a data set, so it cannot change."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [(0, int(part), part) if index % 2 else (1, 0, part) for index, part in enumerate(parts)]


def list_images(place: Path, pattern: str | None = None) -> dict[str, Path]:
    """Image files by id. In a folder the id is the path below it, in natural order; in a list file, the line."""
    if place.is_file():
        return _listed(place)
    found = {}
    for folder, subfolders, names in os.walk(place, followlinks=True):
        subfolders[:] = [name for name in subfolders if _worth_entering(Path(folder, name), place)]
        for name in names:
            path = Path(folder, name)
            if path.suffix.lower() in SUFFIXES and not name.startswith("."):
                found[composed(path.relative_to(place).as_posix())] = path
    names = [name for name in found if not pattern or PurePosixPath(name).match(pattern)]
    # DICOM files beside other images are those images' originals.
    names = [name for name in names if Path(name).suffix.lower() not in DICOM_SUFFIXES] or names
    if not names:
        matching = f" that match data.pattern={pattern}" if pattern else ""
        raise CloudsegError(f"{place} holds no images{matching}. Unzip them there, or name another folder.")
    return {name: found[name] for name in sorted(names, key=natural)}


def with_ids(paths: dict[str, Path], pattern: str | None) -> dict[str, Path]:
    """The files under the ids that `data.id_pattern` finds in their paths: its groups, joined by `_`.

    Each id keeps its folder in front, which tables may leave out.
    """
    if not pattern:
        return paths
    named: dict[str, Path] = {}
    for name, path in paths.items():
        found = re.search(pattern, path.absolute().as_posix())
        folder, slash, _ = name.rpartition("/")
        name = folder + slash + "_".join(filter(None, found.groups())) if found else name
        if named.setdefault(name, path) != path:
            raise CloudsegError(f"data.id_pattern gives {named[name]} and {path} the same id. Make it tell them apart.")
    return named


def _worth_entering(folder: Path, top: Path) -> bool:
    if folder.name.startswith((".", "__MACOSX")):
        return False
    if folder.name == "masks" and folder.with_name("images").is_dir():  # The Data Science Bowl's layout.
        return False
    above = (parent.resolve() for parent in folder.parents if parent.is_relative_to(top))
    return not (folder.is_symlink() and any(parent.is_relative_to(folder.resolve()) for parent in above))


def listed_paths(file: Path) -> list[tuple[str, Path]]:
    """The lines of a list file, each with its path. A relative one starts from the file's folder."""
    entries = [entry.replace("\\", "/") for _, entry in read_list(file)]
    if not entries:
        raise CloudsegError(f"{file} is empty. A list file names one image a line.")
    return [(composed(entry), file.parent / entry) for entry in entries]


def _listed(file: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for name, path in listed_paths(file):
        if name in found:
            raise CloudsegError(f"{file} names {name} twice. List each image once.")
        found[name] = path
    return found


def stem(name: str) -> str:
    """`name` without an image extension."""
    start, dot, end = name.rpartition(".")
    return start if (dot + end).lower() in SUFFIXES else name


class Finder:
    """Resolves an id as a table spells it: with or without its folder, with any extension or none."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.outer = {".", "..", "", *(part for names in USUAL.values() for name in names for part in name.split("/"))}
        self.spellings: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(4)]
        for name in ids:
            base = name.rpartition("/")[2]
            for known, spelling in zip(self.spellings, (name, stem(name), base, stem(base))):
                known[spelling].append(name)

    def __call__(self, name: str) -> str:
        name = name.replace("\\", "/")
        for known, spelling in zip(self.spellings, (name, stem(name)) * 2):
            if matches := known.get(spelling):
                if len(matches) > 1:
                    raise CloudsegError(f"duplicate images: it could mean {some(matches)}")
                return matches[0]
        first, _, rest = name.partition("/")
        if rest and first in self.outer:  # The table's ids may include the image folder itself.
            return self(rest)
        raise CloudsegError("the image is missing")
