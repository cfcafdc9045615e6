"""Which mask file belongs to which image: in folders, side by side, or in lists."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.cases.problems import Problem, ProblemKind
from cloudseg.data.files import locate
from cloudseg.data.files.listing import Finder, list_images, listed_paths, stem
from cloudseg.data.files.patterns import shared_start
from cloudseg.data.labels.pairs import LabelFile, Pairs
from cloudseg.system.errors import CloudsegError, counted
from cloudseg.system.names import folded

MASK_WORDS = "masks?|seg|segmentation|labels?|gt|anno|annot|annotation"
_MASK_ENDING = re.compile(rf"[-_. ](?:{MASK_WORDS})(?P<part>[-_ ]?\d+)?$", re.IGNORECASE)
_SPLIT = re.compile(r"(train(ing)?|val(id(ation)?)?|test(ing)?|dev|(fold|part|batch|split)[-_ ]?\d+)", re.IGNORECASE)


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
    return pair_files(found, files)


def pair_files(images: dict[str, Path], masks: dict[str, Path]) -> Pairs:
    """The pairs among some images and masks, which are given by their names."""
    pairs = _pair_names(images, masks)
    return pairs if pairs.files else _pair_by_what_varies(images, masks) or pairs


def masks_among(names: Iterable[str]) -> list[str]:
    """The masks in a folder that holds the images too: by a word in their names, or as the PNG beside a photo."""
    names = list(names)
    worded = [name for name in names if _MASK_ENDING.search(stem(name))]
    worded = worded or [name for name in names if re.search(rf"(^|/)({MASK_WORDS})[-_]", name, re.IGNORECASE)]
    stems = Counter(folded(stem(name)) for name in names)
    masks = worded or [name for name in names if stems[folded(stem(name))] > 1 and name.lower().endswith(".png")]
    return masks if len(masks) < len(names) else []


def _pair_names(images: dict[str, Path], masks: dict[str, Path]) -> Pairs:
    pairs = Pairs(images)
    find = Finder(images)
    stems = {folded(stem(name)) for name in images}
    taken: dict[tuple[str, str | None, str | None], Path] = {}
    for name, path in masks.items():
        folder = None
        wanted = stem(name)
        if stems.isdisjoint(map(folded, [wanted, _MASK_ENDING.sub("", wanted)])) and "/" in name:
            folder, _, wanted = wanted.partition("/")
        ending = None if folded(wanted) in stems else _MASK_ENDING.search(wanted)
        try:
            image = _find_either(find, wanted[: ending.start()] if ending else wanted, wanted)
        except CloudsegError as error:
            pairs.orphans.append(Problem(ProblemKind.IMAGE, name, f"{path}: {error}"))
            continue
        folder = None if folder and _SPLIT.fullmatch(folder) else folder
        if (other := taken.setdefault((image, folder, ending["part"] if ending else None), path)) != path:
            raise CloudsegError(f"{other} and {path} are duplicate masks for {image}. Keep one.")
        pairs.files.setdefault(image, []).append(LabelFile(path, folder))
    return pairs


def _find_either(find: Finder, first: str, second: str) -> str:
    with suppress(CloudsegError):
        return find(first)
    return find(second)


def _what_varies(names: Sequence[str]) -> list[tuple[str, ...]]:
    """Each name's words and numbers, less those that all the names start or end with."""
    words = [re.findall(r"\d+|[^\W\d_]+", folded(stem(name))) for name in names]
    start = len(shared_start(words))
    end = len(shared_start([each[start:][::-1] for each in words]))
    return [tuple(each[start : len(each) - end]) for each in words]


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
    for key, (name, path) in zip(keys, masks.items()):
        if key in image_of:
            pairs.files[image_of[key]] = [LabelFile(path)]
        else:
            pairs.orphans.append(Problem(ProblemKind.IMAGE, name, f"{path}: the image is missing"))
    name, (file,) = next(iter(pairs.files.items()))
    pairs.notes.append(f"Images and masks are paired as {name} is with {file.path.name}.")
    return pairs


def _pair_lists(images: dict[str, Path], image_list: Path, mask_list: Path) -> Pairs:
    """By name if every mask has its image's name, and else line by line."""
    targets = listed_paths(mask_list)
    if not image_list.is_file() or len(targets) != len(images):
        raise CloudsegError(
            f"{mask_list} lists {counted(len(targets), 'mask')}, and {image_list} has "
            f"{counted(len(images), 'image')}. Give two list files that pair up line by line."
        )
    by_line = Pairs(images, {name: [LabelFile(path)] for name, (_, path) in zip(images, targets)})
    by_name = _pair_by_what_varies(images, dict(targets))
    if not by_name or all(by_line.files[name] == files for name, files in by_name.files.items()):
        return by_line
    if len(by_name.files) < len(images):
        by_line.warnings.append(f"{mask_list} is paired line by line, though its names suggest another order.")
        return by_line
    note = (
        f"{image_list.name} and {mask_list.name} list the same names in different orders, so they are paired by name."
    )
    return Pairs(images, {name: by_name.files[name] for name in images}, notes=[note])


def is_side_by_side(folder: Path) -> bool:
    """Whether a folder holds images together with their masks."""
    with suppress(CloudsegError):
        return folder.is_dir() and bool(masks_among(list_images(folder)))
    return False


def training_images(data: DataConfig) -> Path:
    """Where the training images are. A folder that has them beside their masks need not have a usual name."""
    if images := locate.find(data, "images"):
        return images
    folder = locate.find(data, "masks") or locate.root_of(data)
    return folder if is_side_by_side(folder) else locate.require(data, "images")
