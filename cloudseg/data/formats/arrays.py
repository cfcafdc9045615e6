"""Files of arrays: which of a file's arrays is the image, and which the mask. Each format lists its own."""

import math
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.questions import ask
from cloudseg.data.formats import hdf5, matlab, numpy_files
from cloudseg.data.formats.stored import Header, check_size, decoding
from cloudseg.data.formats.stored_arrays import StoredArray
from cloudseg.geometry.resize import show_size
from cloudseg.geometry.spacing import spacing_of
from cloudseg.system.digests import stamp_of
from cloudseg.system.errors import CloudsegError, NotTheImagesFault, some
from cloudseg.system.names import folded

_FORMATS = {suffix: module for module in (hdf5, matlab, numpy_files) for suffix in module.SUFFIXES}
ARRAY_SUFFIXES = set(_FORMATS)
ANY_ARRAY = "*"
"""In place of a name, for a glance at a file whose role is not known."""
_OF_A_MASK = re.compile(r"mask|label|seg|truth|annot|target|(^|[\W_])(gt|y|lab|lbl)([\W_]|$)")
_OF_AN_IMAGE = re.compile(r"image|img|raw|input|volume|rgb|(^|[\W_])(x|im|data|vol)([\W_]|$)")
_OF_NEITHER = re.compile(r"scribble|weight|pred|depth|boundar|_map$")
_LEAST_SIDE = 8
_MOST_GROUPS = 3


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in ARRAY_SUFFIXES


def arrays_in(path: Path) -> dict[str, StoredArray]:
    """Those of numbers that may be pictures, by their names. Small tables beside them are left out."""
    return _arrays_in(path, stamp_of(path))


@lru_cache(maxsize=4096)
def _arrays_in(path: Path, stamp: object) -> dict[str, StoredArray]:
    with decoding(path):
        every: dict[str, StoredArray] = _FORMATS[path.suffix.lower()].arrays_in(path)
    arrays = {name: each for name, each in every.items() if each.dtype.kind in "biuf" and len(each.shape) > 1}
    if not arrays:
        is_a_pickle = any(each.dtype.hasobject for each in every.values())
        held = "is a pickle, which cloudseg never loads" if is_a_pickle else "holds no array of numbers with two axes"
        raise CloudsegError(f"{path}: it {held}; save the array by itself, as np.save does")
    return {name: each for name, each in arrays.items() if sorted(each.shape)[-2] >= _LEAST_SIDE} or arrays


def _likely(arrays: dict[str, StoredArray], is_mask: bool) -> list[str]:
    """The arrays that may have a role: by their names, or else by their shapes and types."""
    names = [name for name in arrays if not folded(name).startswith("test")] or list(arrays)
    masks = [name for name in names if _OF_A_MASK.search(folded(name))]
    rest = [name for name in names if name not in masks and not _OF_NEITHER.search(folded(name))]
    images = [name for name in rest if _OF_AN_IMAGE.search(folded(name).rpartition("/")[2])]
    if not (masks or images) and len(names) == 2:  # A mask has fewer axes or bands, or else whole numbers.
        ranks = {name: (math.prod(arrays[name].shape), arrays[name].dtype.kind == "f") for name in names}
        if len(set(ranks.values())) == 2:
            return [(min if is_mask else max)(names, key=ranks.__getitem__)]
    return (masks or [name for name in names if name not in images] if is_mask else images or rest) or names


def likely_arrays(path: Path, is_mask: bool) -> list[StoredArray]:
    return [arrays_in(path)[name] for name in _likely(arrays_in(path), is_mask)]


def holds_a_mask_too(path: Path) -> bool:
    """Whether a file may have an image and its mask."""
    try:
        arrays = arrays_in(path)
    except NotTheImagesFault:
        raise
    except CloudsegError:
        return False
    return len({*_likely(arrays, True), *_likely(arrays, False)}) > 1


def array_of(path: Path, typed: str | None, is_mask: bool = False) -> StoredArray:
    """A file's image or its mask. `typed` is `data.image_array` or `data.mask_array`."""
    arrays = arrays_in(path)
    names = _likely(arrays, is_mask)
    if typed and typed != ANY_ARRAY and len(arrays) > 1:
        names = [name for name in arrays if f"/{folded(name)}".endswith(f"/{folded(typed).lstrip('/')}")]
    if len(names) == 1 or typed == ANY_ARRAY:
        return arrays[names[0]]
    if len({name.rpartition("/")[0] for name in names}) > _MOST_GROUPS:
        raise NotTheImagesFault(f"{path} has a group for each case, as {names[0]}. Save each in a file of its own.")
    key, role = ("mask_array", "mask") if is_mask else ("image_array", "image")
    held = some((f"{name} ({show_size(each.shape)})" for name, each in arrays.items()), 12)
    cause = f"{path} holds {held}, and {f'none is {typed}' if typed and not names else f'several may be its {role}'}."
    raise ask(None, cause, *({key: name} for name in (names or list(arrays))[:8]), kind=NotTheImagesFault)


def check_apart(path: Path, data: DataConfig) -> None:
    """For a file that has both an image and its mask."""
    if array_of(path, data.image_array) is array_of(path, data.mask_array, is_mask=True):
        raise CloudsegError(f"{path}: its image and its mask would be one array; name two that differ")


def loaded_array(path: Path, array: StoredArray) -> np.ndarray:
    """Its values, in this machine's byte order. They are mapped where the format allows."""
    with decoding(path):
        return array.load().reshape(array.shape).astype(array.dtype.newbyteorder("="), copy=False)


def picture_shape(path: Path, array: StoredArray) -> tuple[tuple[int, ...], bool]:
    """Its (height, width, bands), and whether the bands come first. If nothing else tells, they are the fewer."""
    shape = [length for length in array.shape if length != 1] if len(array.shape) > 2 else array.shape
    if len(shape) not in (2, 3) or 0 in shape:
        raise CloudsegError(
            f"{path}: its array is {show_size(array.shape)}, and an image is height x width x any bands"
        )
    planes = {each.shape for each in arrays_in(path).values()}  # A mask beside it shows its height and width.
    are_first = len(shape) == 3 and shape[0] < shape[2] and shape[0] != shape[1] and tuple(shape[:2]) not in planes
    height, width, bands = (*shape[1:], shape[0]) if are_first else (*shape, 1)[:3]
    check_size(path, (height, width), bands)
    return (height, width, bands), are_first


def read_header(path: Path, typed: str | None) -> Header:
    array = array_of(path, typed)
    (height, width, bands), _ = picture_shape(path, array)
    spacing = (
        spacing_of(array.spacing[-2], array.spacing[-1], "m") if array.spacing and len(array.spacing) > 1 else None
    )
    return Header((height, width), bands, "uint8" if array.dtype == bool else array.dtype.name, spacing=spacing)


def read_picture(path: Path, typed: str | None, is_mask: bool = False) -> np.ndarray:
    """(H, W, bands)"""
    array = array_of(path, typed, is_mask)
    shape, are_first = picture_shape(path, array)
    values = loaded_array(path, array)
    values = np.moveaxis(values.squeeze(), 0, 2) if are_first else values.reshape(shape)
    return np.array(values, np.uint8 if values.dtype == bool else None, order="C")


def notes_on_arrays(path: Path, data: DataConfig) -> list[str]:
    """Which of a label file's arrays is read, if it has several."""
    with suppress(CloudsegError):
        if is_array_file(path) and len(arrays := arrays_in(path)) > 1:
            name = next(name for name, each in arrays.items() if each is array_of(path, data.mask_array, is_mask=True))
            return [f"Of the arrays {some(arrays, 12)}, the mask is {name}. data.mask_array names another."]
    return []
