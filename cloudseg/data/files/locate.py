"""Where a data set keeps each of its parts: under a name that was typed, or else under a usual one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.questions import ask
from cloudseg.data.files import patterns
from cloudseg.data.formats.arrays import is_array_file
from cloudseg.system.errors import Advice, CloudsegError, some
from cloudseg.system.names import find_path, folded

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
    "empty_images": (),
}
NOT_TABLES = (".json", ".geojson", ".jsonl", ".xml", ".yaml", ".yml")


KAGGLE_INPUT = "/kaggle/input"
_KAGGLE_LAYOUTS = ("{slug}", "competitions/{slug}", "datasets/*/{slug}", "*/{slug}")


def root_of(data: DataConfig) -> Path:
    root = Path(data.root or ".").expanduser()
    if not root.exists():
        raise CloudsegError(f"data.root: {root} does not exist. Give the folder that holds the data.")
    if root.is_file() and not is_array_file(root):
        raise CloudsegError(f"data.root: {root} is a file. Give the folder that holds the data, unzipped.")
    return root


def find(data: DataConfig, part: str) -> Path | None:
    """The file or folder for a key of `USUAL`: the one that was typed, else one with a usual name.

    For a pattern, it is the folder that all the matches lie below.
    """
    root = root_of(data)
    if typed := getattr(data, part):
        if patterns.is_pattern(root, typed):
            return patterns.fixed_folder(_start_of(data, part), typed)
        for path in (root / Path(typed).expanduser(), Path(typed), find_path(root, typed)):
            if path and path.exists():
                return path
        raise CloudsegError(f"data.{part}: {typed} does not exist, in {root} or here. Check the path.")
    if root.is_file():
        return root if part == "images" else None
    if data.root is None:
        return None
    if found := next((path for name in data.places.get(part, ()) for path in _matching(root, name)), None):
        return found
    names = (name + packing for name in USUAL[part] for packing in ("", ".zip", ".gz")[: 3 if ".csv" in name else 1])
    return next(filter(None, (find_path(root, name) for name in names)), None)


def _start_of(data: DataConfig, part: str) -> Path:
    """The folder from which a typed pattern matches something: `data.root`, or else the current one."""
    root, typed = root_of(data), getattr(data, part)
    if start := next((each for each in (root, Path.cwd()) if patterns.matches(each, typed)), None):
        return start
    raise CloudsegError(f"data.{part}: {typed} matches nothing, in {root} or here. Check the pattern.")


def is_pattern(data: DataConfig, part: str) -> bool:
    return patterns.is_pattern(root_of(data), getattr(data, part))


def typed_places(data: DataConfig, part: str) -> list[Path]:
    """The files and folders that a key names. There are none if it is not set."""
    if is_pattern(data, part):
        return patterns.matches(_start_of(data, part), getattr(data, part))
    return [require(data, part)] if getattr(data, part) else []


def table_of(data: DataConfig) -> Path | None:
    """The table of labels. `data.labels` may name annotation files instead."""
    path = find(data, "labels")
    return path if path and path.is_file() and path.suffix.lower() not in NOT_TABLES else None


def carried_to(root: Path, data: DataConfig, parts: Iterable[str]) -> dict[str, Any]:
    """These keys of `USUAL` for another root. A name that was typed for the old one holds only if it is there too."""
    typed = {part: getattr(data, part) for part in parts}
    relative = {part: name for part, name in typed.items() if name and not Path(name).is_absolute()}
    there = {part: name for part, name in relative.items() if find_path(root, name) or patterns.matches(root, name)}
    return dict.fromkeys(typed) | there


def _matching(root: Path, pattern: str) -> list[Path]:
    return [root] if pattern == "." else sorted(root.glob(pattern))


def require(data: DataConfig, part: str) -> Path:
    if path := find(data, part):
        return path
    root = root_of(data)
    holds = some(sorted(child.name for child in root.iterdir()), 10) if root.is_dir() else root.name
    if part == "labels" and find(above := DataConfig(root=str(root.absolute().parent)), part):
        raise ask(data, f"Found no labels in {root}, and the folder above it has some.", {"root": above.root})
    setting = Advice(f"data.{part}", "PATH")
    if packed := next((root / f"{name}.zip" for name in USUAL[part] if (root / f"{name}.zip").exists()), None):
        raise CloudsegError(f"{packed} is packed. Unzip it, and name the folder that it gives with ", setting, ".")
    raise CloudsegError(
        f"Found no {part.replace('_', ' ')} in {root}, which holds: {holds or 'nothing'}. Name them with ",
        setting,
        f", or use one of these names: {', '.join(USUAL[part])}.",
    )


def validation_split(data: DataConfig, images: Path, masks: Path) -> tuple[str, Path, Path] | None:
    """The name, images and masks of a labelled split whose folders are named like these, with `val` for `train`."""
    root = root_of(data)
    if images.is_dir() and images.is_relative_to(root) and masks.is_relative_to(root):
        for name in ("val", "valid", "validation"):
            ours = [folded(path.relative_to(root).as_posix()) for path in (images, masks)]
            first, second = (find_path(root, each.replace("train", name)) for each in ours)
            if first and second and first != images and second != masks and first.is_dir() and second.is_dir():
                return name, first, second
    return None


def search(data: DataConfig) -> Path | None:
    """The first folder that holds labels: of `data.search`, or else of the places where Kaggle mounts `data.kaggle`."""
    mounts = [f"{KAGGLE_INPUT}/{layout.format(slug=data.kaggle)}" for layout in _KAGGLE_LAYOUTS if data.kaggle]
    for pattern in [*data.search, *mounts]:
        start = Path(Path(pattern).anchor)
        for folder in sorted(start.glob(str(Path(pattern).relative_to(start)))):
            there = DataConfig(root=str(folder), places=data.places)
            if folder.is_dir() and any(find(there, part) for part in ("labels", *data.places.keys() & {"masks"})):
                return folder
    return None
