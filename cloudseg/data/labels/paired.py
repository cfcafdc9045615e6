"""What the formats share whose labels are files that are paired with image files."""

import copy
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import ClassVar, TypeVar

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.files.split_names import class_folders
from cloudseg.data.labels.base import LabelFormat
from cloudseg.data.labels.pairs import Pairs
from cloudseg.system.errors import CloudsegError
from cloudseg.system.sampling import spread

T = TypeVar("T", bound="PairedFiles")


class PairedFiles(LabelFormat):
    """Label files, with the images that they belong to. A subclass that pairs them by itself overrides `pairs`."""

    title: ClassVar[str]
    """What messages call the format."""

    def __init__(self, path: Path, data: DataConfig, pairs: Pairs | None = None, images: Path | None = None) -> None:
        super().__init__(path, data)
        if pairs:
            self.pairs = pairs
            self.image_folder = images or path

    @cached_property
    def pairs(self) -> Pairs:
        raise NotImplementedError

    @cached_property
    def image_folder(self) -> Path:
        """The folder or the list that the images are found through."""
        return self.path.parent

    def with_pairs(self: T, pairs: Pairs) -> T:
        """The same format for other files."""
        other = copy.copy(self)
        for name in vars(self).keys() - {"image_folder"}:
            if isinstance(getattr(type(self), name, None), cached_property):  # It was worked out from the old pairs.
                delattr(other, name)
        other.pairs = pairs
        return other

    @property
    def listed_files(self) -> Mapping[str, Path]:
        return self.pairs.images

    def sampled(self: T, count: int) -> T:
        names = list(self.pairs.images)
        return self.with_pairs(self.pairs.without(set(names) - set(spread(names, count))))

    def plus(self, other: LabelFormat, split: str) -> LabelFormat | None:
        if not (isinstance(other, PairedFiles) and other.key_name == self.key_name):
            return None
        return self.with_pairs(self.pairs.plus(other.pairs, split))

    @cached_property
    def folder_classes(self) -> dict[str, str]:
        """Each image's class under `data.class_from=folder`. Without that setting there is none."""
        if self.data.class_from != "folder":
            return {}
        folders = class_folders({name: path for name, path in self.pairs.images.items() if name in self.pairs.files})
        if len(set(folders.values())) < 2 and not self.data.split:
            raise CloudsegError(
                f"data.class_from=folder needs a folder of images for each class, and all in {self.image_folder} lie "
                "in one. Remove it."
            )
        return folders
