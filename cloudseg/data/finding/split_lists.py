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


def listed_splits(root: Path, images: Mapping[str, Path], has_test_folder: bool) -> dict[str, str]:
    """The split of each image that the lists put in val or test.

    An image that is on the list for training too stays in training. Without that list, one for testing is of the test
    folder's files, if there is one.
    """
    root = root.absolute()
    folder = Path(os.path.commonpath({path.parent.absolute() for path in images.values()} or [root]))
    for above in dict.fromkeys([*(each for each in (folder, *folder.parents) if each.is_relative_to(root)), root]):
        for entries in _lists_in(above):
            if has_test_folder and TRAIN not in entries:
                entries.pop(TEST, None)
            if entries.keys() & {VAL, TEST}:
                found = {split: _named(entries.get(split, ()), images, above) for split in (TRAIN, VAL, TEST)}
                held = dict.fromkeys(found[TEST] - found[TRAIN], TEST) | dict.fromkeys(found[VAL] - found[TRAIN], VAL)
                if 0 < len(held) < len(images):
                    return held
    return {}


def split_listed_by(file: Path) -> str | None:
    """The split that a file lists, by its name. Numbered lists are of folds, and `trainval` is of two splits."""
    words = [word for word in words_of(file.stem) if not re.fullmatch("lists?|files?|names?|ids?", word)]
    is_one = len(words) < 3 and not re.search(r"[\W_]\d|train.?val", folded(file.stem))
    return split_of_name(file.stem) if is_one and file.suffix.lower() in _LISTS else None


def _places_of_lists(folder: Path) -> list[Path]:
    named_so = (
        each for each in sorted(folder.iterdir()) if re.search("split|list|meta", folded(each.name)) and each.is_dir()
    )
    return list(dict.fromkeys(filter(None, [*(find_path(folder, name) for name in _FOLDERS), *named_so])))


def _lists_in(folder: Path) -> Iterator[Entries]:
    if file := find_path(folder, "data.yaml"):
        listed = read_yaml(file).items()
        yield {split: _yaml_entries(folder, value) for key, value in listed if (split := split_of_word(folded(key)))}
    for place in _places_of_lists(folder):
        yield {split: _lines(file) for file in files_in(place, *_LISTS) if (split := split_listed_by(file))}


def unfollowed_lists(root: Path, images: Mapping[str, Path]) -> Iterator[Path]:
    """The lists whose names speak of a test, and which name some of these images."""
    for file in (file for place in _places_of_lists(root) for file in files_in(place, *_LISTS)):
        if split_of_name(file.stem) == TEST and 0 < len(_named(_lines(file), images, root)) < len(images):
            yield file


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
    """The images that some lines name, in whichever of their first two columns names the most."""
    paths = {name: _parts(os.path.relpath(path, top)) for name, path in images.items()}
    rows = [[cell.strip(' "') for cell in re.split(r"[,;\t]", entry)] for entry in entries]
    first = [text for entry, cells in zip(entries, rows) for text in (entry, cells[0], *entry.split()[:1])]
    second = [cells[1] for cells in rows if len(cells) > 1]
    by_path = max((_by_paths(column, paths) for column in (second, first)), key=len)
    return by_path or _by_words(second or first, paths) or _by_words(first, paths)


def _by_paths(entries: Sequence[str], paths: Mapping[str, tuple[str, ...]]) -> set[str]:
    """Each image by the end of its path, by its id, or by a folder that it lies in."""
    wanted = set(map(_parts, entries))
    ends = {each[-length:] for each in wanted for length in range(1, len(each) + 1)}

    def is_named(name: str, whole: tuple[str, ...]) -> bool:
        by_its_end = whole in ends or any(whole[start:] in wanted for start in range(len(whole)))
        by_a_folder = any(whole[:stop] in wanted or whole[stop - 1 : stop] in wanted for stop in range(1, len(whole)))
        return by_its_end or by_a_folder or _parts(name) in wanted

    return {name for name, whole in paths.items() if is_named(name, whole)}


def _by_words(entries: Sequence[str], paths: Mapping[str, tuple[str, ...]]) -> set[str]:
    """Each image by the start of its name: `7` is for `0007.png`, and `case7` for `case7_slice0.npz`."""
    wanted = {words_of(each) for each in entries if re.search(r"\d", each)}
    names = {name: words_of(whole[-1]) for name, whole in paths.items()}
    return {name for name, words in names.items() if any(words[: at + 1] in wanted for at in range(len(words)))}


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
