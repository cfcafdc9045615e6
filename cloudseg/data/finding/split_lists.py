"""Splits that files list: Pascal VOC's `ImageSets`, `train.txt` beside `test.list`, and YOLO's `data.yaml`."""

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
from cloudseg.system.names import files_in, find_path, folded

_FOLDERS = ("imagesets/segmentation", "imagesets", "splits", "lists", "annotations", ".")
_LISTS = (".txt", ".list", ".lst", ".csv", ".tsv")
Entries = dict[str, list[str]]
"""What each split lists."""


def listed_splits(root: Path, images: Mapping[str, Path]) -> dict[str, str]:
    """The split of each image that the lists put in val or test.

    An image that is on the list for training too stays in training. Without that list, another counts only if all
    of its names are among the images, since it may be of files that lie elsewhere.
    """
    root = root.absolute()
    folder = Path(os.path.commonpath({path.parent.absolute() for path in images.values()} or [root]))
    for above in dict.fromkeys([*(each for each in (folder, *folder.parents) if each.is_relative_to(root)), root]):
        for entries in _lists_in(above):
            if not entries.keys() & {VAL, TEST}:
                continue
            found = {split: _named(entries.get(split, ()), images, above) for split in (TRAIN, VAL, TEST)}
            is_sure = TRAIN in entries or all(
                len(own) - 1 <= len(found[split]) < len(images) for split, own in entries.items()
            )
            held = dict.fromkeys(found[TEST] - found[TRAIN], TEST) | dict.fromkeys(found[VAL] - found[TRAIN], VAL)
            if is_sure and held:
                return held
    return {}


def _lists_in(folder: Path) -> Iterator[Entries]:
    if file := find_path(folder, "data.yaml"):
        yield {
            split: _yaml_entries(folder, value)
            for key, value in read_yaml(file).items()
            if (split := split_of_word(folded(key)))
        }
    named_so = [
        each for each in sorted(folder.iterdir()) if re.search("split|list", folded(each.name)) and each.is_dir()
    ]
    for place in filter(None, [*(find_path(folder, name) for name in _FOLDERS), *named_so]):
        files = sorted(files_in(place, *_LISTS), key=lambda file: -len(file.stem))  # So `train` wins over `trainval`.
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
    return [line.rstrip(" \t,;").strip() for line in read_text(file).splitlines() if line.strip(" \t,;")]


def _named(entries: Sequence[str], images: Mapping[str, Path], top: Path) -> set[str]:
    """The images that some entries name: each by the end of its path, or by a folder that it lies in."""
    wanted = set[tuple[str, ...]]()
    for entry in entries:
        cells = [cell.strip(' "') for cell in re.split(r"[,;\t]", entry)]
        has_an_index = len(cells) > 1 and cells[0].isdecimal() and entries[0][:1] in ",;"
        wanted.update(
            map(_parts, (entry, cells[has_an_index], *entry.split()[:1]))
        )  # More columns may follow the name.
    ends = {each[-length:] for each in wanted for length in range(1, len(each) + 1)}
    found = set()
    for name, path in images.items():
        whole = _parts(os.path.relpath(path, top))
        by_its_end = whole in ends or any(whole[start:] in wanted for start in range(len(whole)))
        by_a_folder = any(whole[:stop] in wanted or whole[stop - 1 : stop] in wanted for stop in range(1, len(whole)))
        if by_its_end or by_a_folder or _parts(name) in wanted:
            found.add(name)
    return found


def _parts(path: str) -> tuple[str, ...]:
    bare = stem(re.sub(r"\.(nii(\.gz)?|nrrd)$", "", folded(path)))
    return tuple(part for part in bare.replace("\\", "/").split("/") if part not in ("", ".", ".."))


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
