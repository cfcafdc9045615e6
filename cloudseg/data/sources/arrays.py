"""NumPy arrays, in memory or mapped from .npy and .npz files."""

import hashlib
import struct
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.config.schema import DataConfig
from cloudseg.data.catalog import Catalog, Entry, check_class_count, pack
from cloudseg.data.sources.base import Source
from cloudseg.geometry import rle
from cloudseg.geometry.resize import parse_size, show_size
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.threads import parallel_map

_MAX_CHANNELS = 128


class ArraySource(Source):
    """Images (N, H, W, channels) as uint8, and masks (N, classes, H, W) as 0/1."""

    kind = "ArraySource"

    def __init__(self, images: Any, masks: Any, data: DataConfig, place: object = "the arrays") -> None:
        super().__init__(place, data)
        self.files: list[str] = []
        self.images = _checked_images(_stacked(images, "images"), place)
        self.masks = None if masks is None else _checked_masks(_stacked(masks, "masks"), self.images, place)
        self.channels = self.images.shape[3]
        self.size = parse_size(self.images.shape[1:3], "An image of")
        self.ids = [str(index) for index in range(len(self.images))]
        count = 0 if self.masks is None else self.masks.shape[1]
        self.classes = list(data.classes or map(str, range(count))) if count else []
        check_class_count(self.classes, place)
        if len(self.classes) != count:
            raise CloudsegError(f"The masks of {place} have {count} classes, but {len(self.classes)} were named.")

    @staticmethod
    def from_files(
        images: Path, masks: Path | None, data: DataConfig, cache: Path | None, name: str = "images"
    ) -> "ArraySource":
        source = ArraySource(_load(images, name), masks and _load(masks, "masks"), data, images)
        source.files = [name, *source.hashed([images, masks or images], cache).values()]
        return source

    def contents(self) -> object:
        return self.files

    def scan(self) -> Catalog:
        return Catalog(list(parallel_map(self._entry, range(len(self.images)))), self.classes)

    def _entry(self, index: int) -> Entry:
        digest = hashlib.sha256(np.ascontiguousarray(self.images[index]).data).hexdigest()[:24]
        edges = [] if self.masks is None else [rle.encode(mask != 0) for mask in self.masks[index]]
        rles = {label: pack(each) for label, each in enumerate(edges) if len(each)}
        return Entry(self.ids[index], self.size, digest, self.size, rles, labelled=self.masks is not None)

    def image(self, entry: Entry, reduction: int = 1) -> np.ndarray:
        return self.images[int(entry.id)]


def _stacked(values: Any, what: str) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError:
        raise CloudsegError(f"The {what} differ in shape. Resize them to one size, or give them as files.") from None


def _checked_images(images: np.ndarray, place: object) -> np.ndarray:
    wanted = f"The images of {place} must have the shape (N, height, width, channels); got {images.shape}."
    if images.ndim != 4:
        raise CloudsegError(f"{wanted} Grey images need a last axis: images[..., None].")
    if not images.size:
        raise CloudsegError(f"{wanted} There are none.")
    if images.shape[3] > _MAX_CHANNELS or images.shape[1] <= 4 < images.shape[3]:
        raise CloudsegError(f"{wanted} If the channels come first, use images.transpose(0, 2, 3, 1).")
    if images.dtype != np.uint8:
        low, high = (images.min(), images.max()) if images.dtype.kind in "biuf" else ("?", "?")
        raise CloudsegError(
            f"The images of {place} must be uint8; got {images.dtype}, from {low} to {high}. Scale them to 0..255, "
            "then round and use .astype('uint8'), which alone would wrap larger values round."
        )
    return images


def _checked_masks(masks: np.ndarray, images: np.ndarray, place: object) -> np.ndarray:
    count = len(images)
    size = images.shape[1:3]
    if masks.ndim != 4 or len(masks) != count or masks.shape[2:] != size or not masks.size:
        cure = f"They must match the {count} images of {show_size(size)}."
        if masks.shape[:3] == images.shape[:3]:
            cure = "Use masks.transpose(0, 3, 1, 2)." if masks.ndim == 4 else "One class needs an axis: masks[:, None]."
        raise CloudsegError(
            f"The masks of {place} must have the shape (N, classes, height, width); got {masks.shape}. {cure}"
        )
    for index, mask in enumerate(masks if masks.dtype != bool else ()):
        if not (mask.dtype == np.uint8 and mask.max() <= 1) and ((mask != 0) & (mask != 1)).any():
            raise CloudsegError(
                f"The masks of {place} must hold 0 or 1; mask {index} holds {some(np.unique(mask))}. "
                "Give a plane for each class, thresholded as in `masks > 0`."
            )
    return masks


def archive_holds(path: Path, name: str) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return f"{name}.npy" in archive.namelist()


def _load(path: Path, name: str) -> np.ndarray:
    """The array of a .npy file, or the one called `name` in a .npz. Only a compressed one is read into memory."""
    try:
        if path.suffix != ".npz":
            return np.load(path, mmap_mode="r")
        with zipfile.ZipFile(path) as archive, np.load(path) as arrays:
            if name not in arrays:
                raise CloudsegError(f"{path} holds {some(arrays)}, but no '{name}'. Use np.savez(file, {name}=...).")
            member = archive.getinfo(f"{name}.npy")
            return _mapped(path, member) if member.compress_type == zipfile.ZIP_STORED else arrays[name]
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise CloudsegError(f"{path} is not an array of numbers ({error}). Save it again with np.save.") from error


def _mapped(path: Path, member: zipfile.ZipInfo) -> np.ndarray:
    formats = np.lib.format
    with path.open("rb") as file:
        file.seek(member.header_offset + 26)  # The lengths of the member's name and extra field.
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        old = formats.read_magic(file) == (1, 0)
        shape, fortran, dtype = (formats.read_array_header_1_0 if old else formats.read_array_header_2_0)(file)
        if dtype.hasobject:
            raise ValueError("it holds Python objects")
        return np.memmap(path, dtype, "r", file.tell(), shape, "F" if fortran else "C")
