"""A user's own source of images and masks, named by `data.source`."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cloudseg.config.schema import DataConfig
from cloudseg.data.catalog import Catalog, Entry, check_class_count, pack
from cloudseg.data.sources.base import Source
from cloudseg.data.sources.locate import root_of
from cloudseg.geometry import rle
from cloudseg.system.errors import CloudsegError
from cloudseg.system.plugins import call, subclass_of
from cloudseg.system.threads import parallel_map
from cloudseg.system.user_code import code_digest


class Reader(ABC):
    """The base class for reading a data set that cloudseg has no source for.

    A subclass is made as `Mine(root, split)`, where `root` is `data.root` as a Path and `split` is "train" or
    "test". It sets the three attributes below, and its methods may be called from several threads at once.
    """

    ids: Sequence[str]
    """A name for each image. It is empty for a split that does not exist."""
    classes: Sequence[str]
    files: Sequence[Path]
    """Every file that is read. The store is built again when one of them changes."""

    @abstractmethod
    def image(self, name: str) -> np.ndarray:
        """The image with this id, as uint8 (H, W, channels)."""

    @abstractmethod
    def masks(self, name: str) -> np.ndarray:
        """Its masks, as 0/1 (classes, H, W). This is not called for the test split."""


class CustomSource(Source):
    """The Source behind a user's Reader. It checks what the reader returns."""

    kind = "CustomSource"

    def __init__(self, data: DataConfig, split: str, cache: Path | None) -> None:
        assert data.source
        super().__init__(data.source, data)
        self.split = split
        self.cache = cache
        reader = subclass_of(Reader, data.source, "data.source")
        self.reader: Reader = call(reader, data.source, root=root_of(data), split=split)
        if missing := [name for name in ("ids", "classes", "files") if not hasattr(self.reader, name)]:
            raise CloudsegError(f"data.source: {data.source} must set {' and '.join(missing)}. See docs/extending.md.")
        self.ids = list(self.reader.ids)
        if len(set(self.ids)) < len(self.ids) or not all(isinstance(name, str) for name in self.ids):
            raise CloudsegError(f"data.source: the ids of {data.source} must be strings that all differ.")
        self.classes = [str(name) for name in self.reader.classes] if split == "train" else []
        check_class_count(self.classes, data.source)
        if self.ids:
            self.channels = self._pixels(self.ids[0]).shape[2]

    def contents(self) -> object:
        files = self.hashed([Path(path) for path in self.reader.files], self.cache)
        if unreadable := [path for path, digest in files.items() if not digest]:
            raise CloudsegError(f"data.source: {self.place} lists {unreadable[0]} in `files`, which cannot be read.")
        code = code_digest(str(self.place))
        return [self.place, code, self.split, self.ids, self.classes, list(files.values())]

    def scan(self) -> Catalog:
        return Catalog(list(parallel_map(self._entry, self.ids)), self.classes)

    def image(self, entry: Entry, reduction: int = 1) -> np.ndarray:
        return self._pixels(entry.id)

    def _pixels(self, name: str) -> np.ndarray:
        image = np.ascontiguousarray(self.reader.image(name))
        if image.dtype != np.uint8 or image.ndim != 3:
            raise CloudsegError(
                f"{self.place}.image({name!r}) must return uint8 (H, W, channels); got {image.dtype} {image.shape}."
            )
        return image

    def _entry(self, name: str) -> Entry:
        image = self._pixels(name)
        height, width, channels = image.shape
        if channels != self.channels:
            raise CloudsegError(
                f"{self.place}.image({name!r}) has {channels} channels, not {self.channels} as the first."
            )
        digest = hashlib.sha256(image.data).hexdigest()[:24]
        if self.split != "train":
            return Entry(name, (height, width), digest, (height, width))
        masks = np.asarray(self.reader.masks(name))
        shape = (len(self.classes), height, width)
        if masks.shape != shape or ((masks != 0) & (masks != 1)).any():
            raise CloudsegError(
                f"{self.place}.masks({name!r}) must return 0/1 of the shape {shape}; got {masks.shape}, "
                f"from {masks.min(initial=0)} to {masks.max(initial=0)}."
            )
        rles = {label: pack(rle.encode(mask != 0)) for label, mask in enumerate(masks) if mask.any()}
        return Entry(name, (height, width), digest, (height, width), rles, labelled=True)
