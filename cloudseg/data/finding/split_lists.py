"""Splits that files list: Pascal VOC's `ImageSets`, `train.txt` beside `test.txt`, and YOLO's `data.yaml`."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.files import locate
from cloudseg.data.files.image_tables import described
from cloudseg.data.files.listing import Finder, stem
from cloudseg.data.files.split_names import TEST, TRAIN, VAL, split_of_name, split_of_word, words_of
from cloudseg.data.formats.tables import read_text
from cloudseg.data.labels.annotations.documents import read_yaml
from cloudseg.system.errors import CloudsegError
from cloudseg.system.names import composed

_FOLDERS = ("imagesets/segmentation", "imagesets", "splits", "lists", "annotations", ".")
Entries = dict[str, list[str]]
"""What each split lists."""


def listed_splits(root: Path, images: Mapping[str, Path]) -> dict[str, str]:
    """The split of each image that the lists put in val or test.

    Lists count only if one of them is for training. An image that is on that one too stays in training.
    """
    root = root.absolute()
    folder = Path(os.path.commonpath({path.parent.absolute() for path in images.values()} or [root]))
    for above in dict.fromkeys([*(each for each in (folder, *folder.parents) if each.is_relative_to(root)), root]):
        for entries in _lists_in(above):
            if TRAIN in entries and entries.keys() & {VAL, TEST}:
                found = {split: _named(entries.get(split, ()), images, above) for split in (TRAIN, VAL, TEST)}
                return dict.fromkeys(found[TEST] - found[TRAIN], TEST) | dict.fromkeys(found[VAL] - found[TRAIN], VAL)
    return {}


def _lists_in(folder: Path) -> Iterator[Entries]:
    if (file := folder / "data.yaml").is_file():
        yield {
            split: _yaml_entries(folder, value)
            for key, value in read_yaml(file).items()
            if (split := split_of_word(key))
        }
    for name in _FOLDERS:
        for place in (
            folder.glob("".join(f"[{each}{each.upper()}]" if each.isalpha() else each for each in name))
            if name != "."
            else [folder]
        ):
            files = sorted(
                place.glob("*.[tT][xX][tT]"), key=lambda file: -len(file.stem)
            )  # So `train` wins over `trainval`.
            yield {
                split: _lines(file)
                for file in files
                if len(words_of(file.stem)) < 3
                and not re.search(r"[\W_]\d", file.stem)
                and (split := split_of_name(file.stem))
            }


def _yaml_entries(folder: Path, value: object) -> list[str]:
    """The folders that a value names, or the lines of the lists that it names. Only a list in `folder` is opened."""
    entries = []
    for each in map(str, value if isinstance(value, list) else [value]):
        file = folder / each.replace("\\", "/").rpartition("/")[2]
        entries += _lines(file) if file.suffix == ".txt" and file.is_file() else [each]
    return entries


def _lines(file: Path) -> list[str]:
    return [line.strip(' \t,;"') for line in read_text(file).splitlines() if line.strip()]


def _named(entries: Sequence[str], images: Mapping[str, Path], top: Path) -> set[str]:
    """The images that some entries name: each by the end of its path, or by a folder that it lies in."""
    wanted = set[tuple[str, ...]]()
    for entry in entries:
        for text in (entry, *re.split(r"[\s,;]+", entry)[:1]):  # More columns may follow the name.
            wanted.add(
                tuple(
                    part
                    for part in stem(composed(text)).replace("\\", "/").casefold().split("/")
                    if part not in ("", ".", "..")
                )
            )
    ends = {each[-length:] for each in wanted for length in range(1, len(each) + 1)}
    found = set()
    for name, path in images.items():
        whole = tuple(stem(composed(os.path.relpath(path, top))).casefold().split(os.sep))  # noqa: PTH206
        by_its_end = whole in ends or any(whole[start:] in wanted for start in range(len(whole)))
        if by_its_end or any(whole[:stop] in wanted for stop in range(1, len(whole))):
            found.add(name)
    return found


def split_files(root: Path) -> list[Path]:
    """The files near the top of a data set whose names speak of a split."""
    found = (file for pattern in ("*[sS]plit*", "*/*[sS]plit*.[tTcCjJmM]*") for file in sorted(root.glob(pattern)))
    return [
        file
        for file in found
        if file.suffix.lower() in (".txt", ".csv", ".json", ".mat") and file.is_file() and file.stat().st_size > 2
        if not ({"split", "splits"}.isdisjoint(words_of(file.stem)) or file.name.startswith("."))
    ]


def described_splits(data: DataConfig, ids: Callable[[], Sequence[str]]) -> dict[str, str]:
    """The split of each image that a table's column, or a JSON file with a list for each split, puts in val or test."""
    cells = described(data, ids, "(?:data(?:set)?)?(?:split|set)(?:name|type)?|subset|partition|phase|usage|traintest")
    found = {name: split_of_name(cell) for name, cell in cells.items()}
    for file in (each for each in split_files(locate.root_of(data)) if each.suffix.lower() == ".json" and not found):
        with suppress(CloudsegError, ValueError, AttributeError, TypeError):
            find = Finder(ids())
            lists = {split_of_name(key): names for key, names in json.loads(file.read_bytes()).items()}
            found = {find(str(name)): split for split in (TEST, VAL, TRAIN) for name in lists.get(split, ())}
    return {name: split for name, split in found.items() if split in (VAL, TEST)}
