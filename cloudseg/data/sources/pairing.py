"""Which mask file belongs to which image: in folders, side by side, in lists, or in a table."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from cloudseg.config.schema import DataConfig
from cloudseg.data.formats.rle_tables import composed
from cloudseg.data.formats.tables import Table, plain
from cloudseg.data.sources.locate import Finder, list_images, listed_paths, stem
from cloudseg.system.errors import CloudsegError, counted, refuse

_MASK_WORDS = "masks?|seg|segmentation|labels?|gt|anno|annot|annotation"
_MASK_ENDING = re.compile(rf"[-_. ](?:{_MASK_WORDS})(?P<part>[-_ ]?\d+)?$", re.IGNORECASE)
_SPLIT = re.compile(r"(train(ing)?|val(id(ation)?)?|test(ing)?|dev|(fold|part|batch|split)[-_ ]?\d+)", re.IGNORECASE)
_IMAGE_COLUMN = re.compile(r"(sat)?(images?|imgs?|input|file)(paths?|file|name|filename)?|path")
_MASK_COLUMN = re.compile(rf"({_MASK_WORDS}|target)(paths?|file|name|filename)?")


class MaskFile(NamedTuple):
    path: Path
    folder: str | None = None
    """Its class, where each class has a folder."""


@dataclass
class Pairs:
    images: dict[str, Path]
    masks: dict[str, list[MaskFile]] = field(default_factory=dict)
    """By image. Several files give their union."""
    orphans: list[str] = field(default_factory=list)
    """A message for each mask that has no image."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    groups: dict[str, str] = field(default_factory=dict)

    def add(self, other: "Pairs", folder: str) -> None:
        """Take in another split, whose ids then start with its name."""
        self.images |= {f"{folder}/{name}": path for name, path in other.images.items()}
        self.masks |= {f"{folder}/{name}": files for name, files in other.masks.items()}
        self.orphans += other.orphans


def pair(images: Path, masks: Path, data: DataConfig) -> Pairs:
    """The pairs in two folders, in one folder, or in two list files."""
    found = list_images(images, data.pattern)
    if masks.is_file():
        return _pair_lists(found, images, masks)
    files = list_images(masks)
    if images.samefile(masks):
        files = {name: files[name] for name in masks_among(files)}
    elif images.resolve().is_relative_to(masks.resolve()):
        files = {name: path for name, path in files.items() if not path.resolve().is_relative_to(images.resolve())}
    taken = {masks.resolve() / name for name in files}
    found = {name: path for name, path in found.items() if images.resolve() / name not in taken}
    pairs = _pair_names(found, files)
    return pairs if pairs.masks else _pair_by_what_varies(found, files) or pairs


def masks_among(names: Iterable[str]) -> list[str]:
    """The masks in a folder that holds the images too: by a word in their names, or as the PNG beside a photo."""
    names = list(names)
    worded = [name for name in names if _MASK_ENDING.search(stem(name))]
    worded = worded or [name for name in names if re.search(rf"(^|/)({_MASK_WORDS})[-_]", name, re.IGNORECASE)]
    stems = Counter(map(stem, names))
    masks = worded or [name for name in names if stems[stem(name)] > 1 and name.lower().endswith(".png")]
    return masks if len(masks) < len(names) else []


def _pair_names(images: dict[str, Path], masks: dict[str, Path]) -> Pairs:
    pairs = Pairs(images)
    find = Finder(images)
    stems = {stem(name) for name in images}
    taken: dict[tuple[str, str | None, str | None], Path] = {}
    for name, path in masks.items():
        folder = None
        wanted = stem(name)
        if wanted not in stems and _MASK_ENDING.sub("", wanted) not in stems and "/" in name:
            folder, _, wanted = wanted.partition("/")
        ending = None if wanted in stems else _MASK_ENDING.search(wanted)
        try:
            image = _find_either(find, wanted[: ending.start()] if ending else wanted, wanted)
        except CloudsegError as error:
            pairs.orphans.append(f"{path}: {error}")
            continue
        folder = None if folder and _SPLIT.fullmatch(folder) else folder
        if (other := taken.setdefault((image, folder, ending["part"] if ending else None), path)) != path:
            raise CloudsegError(f"{other} and {path} are duplicate masks for {image}. Keep one.")
        pairs.masks.setdefault(image, []).append(MaskFile(path, folder))
    return pairs


def _find_either(find: Finder, first: str, second: str) -> str:
    with suppress(CloudsegError):
        return find(first)
    return find(second)


def _what_varies(names: Sequence[str]) -> list[tuple[str, ...]]:
    """Each name's words and numbers, less those that all the names start or end with."""
    words = [re.findall(r"\d+|[^\W\d_]+", stem(name).casefold()) for name in names]
    start = _shared_start(words)
    end = _shared_start([each[start:][::-1] for each in words])
    return [tuple(each[start : len(each) - end]) for each in words]


def _shared_start(words: list[list[str]]) -> int:
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*words))))


def _pair_by_what_varies(images: dict[str, Path], masks: dict[str, Path]) -> Pairs | None:
    """The pairs where one side, or each, has a prefix or suffix of its own, such as `_0000` or `_gtFine`."""
    image_of = dict(zip(_what_varies(list(images)), images))
    keys = _what_varies(list(masks))
    if (
        len(image_of) < len(images)
        or len(set(keys)) < len(keys)
        or 2 * sum(key in image_of for key in keys) <= len(keys)
    ):
        return None
    pairs = Pairs(images)
    for key, path in zip(keys, masks.values()):
        if key in image_of:
            pairs.masks[image_of[key]] = [MaskFile(path)]
        else:
            pairs.orphans.append(f"{path}: the image is missing")
    name, ((path, _),) = next(iter(pairs.masks.items()))
    pairs.notes.append(f"Images and masks are paired as {name} is with {path.name}.")
    return pairs


def _pair_lists(images: dict[str, Path], image_list: Path, mask_list: Path) -> Pairs:
    """By name if every mask has its image's name, and else line by line."""
    targets = listed_paths(mask_list)
    if not image_list.is_file() or len(targets) != len(images):
        raise CloudsegError(
            f"{mask_list} lists {counted(len(targets), 'mask')}, and {image_list} has "
            f"{counted(len(images), 'image')}. Give two list files that pair up line by line."
        )
    by_line = Pairs(images, {name: [MaskFile(path)] for name, (_, path) in zip(images, targets)})
    by_name = _pair_by_what_varies(images, dict(targets))
    if not by_name or all(by_line.masks[name] == files for name, files in by_name.masks.items()):
        return by_line
    if len(by_name.masks) < len(images):
        by_line.warnings.append(f"{mask_list} is paired line by line, though its names suggest another order.")
        return by_line
    note = (
        f"{image_list.name} and {mask_list.name} list the same names in different orders, so they are paired by name."
    )
    return Pairs(images, {name: by_name.masks[name] for name in images}, notes=[note])


def _columns(header: list[str]) -> tuple[int, int] | None:
    image, mask = (
        next((at for at, name in enumerate(header) if pattern.fullmatch(name)), None)
        for pattern in (_IMAGE_COLUMN, _MASK_COLUMN)
    )
    return None if image is None or mask is None else (image, mask)


def _first_mask(path: Path) -> tuple[Table, str] | None:
    """A table with a column of images and a column of masks, and the first mask that it gives, or else ""."""
    with suppress(CloudsegError):
        table = Table.open(path, _columns, "")
        columns = _columns([plain(name) for name in table.header])
        assert columns
        return table, next((cells[columns[1]] for _, cells in table.rows([]) if cells[columns[1]]), "")
    return None


def table_of_paths(path: Path) -> Table | None:
    """The table, if it has a column of images and a column of mask files."""
    table, first = _first_mask(path) or (None, "")
    return table if stem(first) != first else None


def check_masks_are_listed(path: Path) -> None:
    table, first = _first_mask(path) or (None, "")
    if table and not first:
        raise CloudsegError(
            f"{path} has a column for mask files, but it is empty in every row. Fill in each mask's path, or name "
            "the folder of masks with data.masks."
        )


def pair_rows(table: Table, image_folder: Path | None, mask_folder: Path | None, data: DataConfig) -> Pairs:
    """The pairs that a table lists. A path starts from the table's folder, or else from the usual one."""
    columns = _columns([plain(name) for name in table.header])
    assert columns

    def located(cell: str, folder: Path | None) -> Path:
        path = table.path.parent / cell
        return folder / cell if folder and not path.exists() and (folder / cell).exists() else path

    pairs = Pairs({})
    problems = list[str]()
    for line, cells in table.rows(problems):
        image, mask = (cells[at].replace("\\", "/") for at in columns)
        name = composed(image)
        if not image:
            problems.append(f"{table.path.name}, line {line}: no image")
            continue
        pairs.images[name] = located(image, image_folder)
        if mask:
            pairs.masks.setdefault(name, []).append(MaskFile(located(mask, mask_folder)))
        if data.group_column:
            pairs.groups[name] = cells[table.column(data.group_column)]
    refuse(problems, table.path, "Give each row an image and its mask.")
    return pairs
