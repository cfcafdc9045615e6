"""Masks in one NumPy array, for images in another."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.cases.catalog import check_class_count
from cloudseg.data.cases.problems import Problems
from cloudseg.data.files import locate
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.formats.arrays import is_array_file, load_array
from cloudseg.data.formats.reading import Reading
from cloudseg.data.images.arrays import ImageArray, stacked
from cloudseg.data.images.base import ImageSet
from cloudseg.data.labels.base import ImageLabels, LabelFormat, Labels
from cloudseg.geometry.resize import show_size
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.threads import parallel_map


class MaskArray(LabelFormat):
    """0/1 masks (N, classes, H, W), beside the images at `path`. They are in memory if `masks` is given."""

    key_name = "ArraySource"
    name = "masks"
    settings = ("classes", "masks")

    def __init__(self, path: Path, data: DataConfig, masks: Any = None) -> None:
        super().__init__(path, data)
        self.given = masks
        self._checked: tuple[list[str], np.ndarray] | None = None

    @classmethod
    def detect(cls, root: Path, data: DataConfig) -> LabelFormat | None:
        images = locate.find(data, "images")
        return cls(images, data) if images and is_array_file(images) else None

    @property
    def place(self) -> object:
        return self.path

    @property
    def files(self) -> list[Path]:
        in_archive = self.path.suffix == ".npz" and not self.data.masks
        return [self.path if in_archive else locate.require(self.data, "masks")]

    def contents(self, images: ImageSet, hashes: FileHashes, test_ids: Sequence[str]) -> object:
        return ["images", *hashes.of([self.path, *self.files]).values()]

    def open_images(self, hashes: FileHashes, scaled_like: Reading | None) -> ImageSet:
        return ImageArray.from_file(self.path, "images", hashes)

    def masks_for(self, images: ImageSet) -> tuple[list[str], np.ndarray]:
        """The classes and the masks, checked against the images."""
        assert isinstance(images, ImageArray)
        self._checked = self._checked or self._load(images)
        return self._checked

    def _load(self, images: ImageArray) -> tuple[list[str], np.ndarray]:
        masks = load_array(self.files[0], "masks") if self.given is None else self.given
        masks = _checked_masks(stacked(masks, "masks"), images.pixels, self.place)
        classes = list(self.data.classes or map(str, range(masks.shape[1])))
        check_class_count(classes, self.place)
        if len(classes) != masks.shape[1]:
            raise CloudsegError(
                f"The masks of {self.place} have {masks.shape[1]} classes, but {len(classes)} were named."
            )
        return classes, masks

    def read(self, images: ImageSet, problems: Problems) -> Labels:
        classes, masks = self.masks_for(images)
        encoded = parallel_map(partial(ImageLabels.from_arrays, masks.shape[2:]), masks)
        return Labels(classes, dict(zip(images.ids, encoded)))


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
