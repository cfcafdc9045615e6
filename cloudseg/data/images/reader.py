"""The images of a user's own Reader."""

from functools import cached_property
from pathlib import Path

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.files.locate import root_of
from cloudseg.data.images.base import ImageHeader, ImageSet, pixel_digest
from cloudseg.data.images.user_reader import Reader
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.system.errors import CloudsegError
from cloudseg.system.plugins import call, subclass_of
from cloudseg.system.threads import parallel_map
from cloudseg.system.user_code import code_digest


class ReaderImages(ImageSet):
    """One split of the Reader that `data.source` names. What the reader returns is checked."""

    key_name = "CustomSource"

    def __init__(self, data: DataConfig, split: str, hashes: FileHashes) -> None:
        assert data.source
        self.place = data.source
        self.split = split
        self.hashes = hashes
        reader = subclass_of(Reader, data.source, "data.source")
        self.reader: Reader = call(reader, data.source, root=root_of(data), split=split)
        if missing := [name for name in ("ids", "classes", "files") if not hasattr(self.reader, name)]:
            raise CloudsegError(f"data.source: {data.source} must set {' and '.join(missing)}. See docs/extending.md.")
        self.ids = list(self.reader.ids)
        if len(set(self.ids)) < len(self.ids) or not all(isinstance(name, str) for name in self.ids):
            raise CloudsegError(f"data.source: the ids of {data.source} must be strings that all differ.")
        self.classes = [str(name) for name in self.reader.classes] if split == "train" else []
        self._channels = self.read(self.ids[0]).shape[2] if self.ids else 3

    @property
    def channels(self) -> int:
        return self._channels

    def contents(self) -> object:
        files = self.hashes.of([Path(path) for path in self.reader.files])
        if unreadable := [path for path, digest in files.items() if not digest]:
            raise CloudsegError(f"data.source: {self.place} lists {unreadable[0]} in `files`, which cannot be read.")
        return [self.place, code_digest(str(self.place)), self.split, self.ids, self.classes, list(files.values())]

    @cached_property
    def _headers(self) -> dict[str, ImageHeader]:
        def header_of(name: str) -> ImageHeader:
            image = self.read(name)
            height, width, channels = image.shape
            if channels != self.channels:
                raise CloudsegError(
                    f"{self.place}.image({name!r}) has {channels} channels, not {self.channels} as the first."
                )
            return ImageHeader((height, width), pixel_digest(image))

        return dict(zip(self.ids, parallel_map(header_of, self.ids)))

    def header(self, name: str) -> ImageHeader:
        return self._headers[name]

    def read(self, name: str, window: Window = WHOLE, reduction: int = 1) -> np.ndarray:
        image = np.ascontiguousarray(self.reader.image(name))
        if image.dtype != np.uint8 or image.ndim != 3:
            raise CloudsegError(
                f"{self.place}.image({name!r}) must return uint8 (H, W, channels); got {image.dtype} {image.shape}."
            )
        return image[window]
