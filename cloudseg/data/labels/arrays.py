"""Masks in one NumPy array, for images in another."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.cases.catalog import check_class_count
from cloudseg.data.cases.problems import Problems
from cloudseg.data.files import locate
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.files.split_names import TEST, VAL, split_of_name
from cloudseg.data.formats.arrays import (
    ARRAY_SUFFIXES,
    array_of,
    arrays_in,
    holds_a_mask_too,
    is_array_file,
    loaded_array,
)
from cloudseg.data.formats.masks import Layer, layers_of
from cloudseg.data.formats.reading import Reading
from cloudseg.data.images.arrays import TEST_ARRAY, ImageArray, stacked
from cloudseg.data.images.base import ImageSet
from cloudseg.data.labels.base import ImageLabels, LabelFormat, Labels
from cloudseg.data.labels.mask_encoding import LabelledLayer, encoded_layers
from cloudseg.data.labels.masks.mask_rules import meaning_of
from cloudseg.data.labels.masks.pairing import MASK_WORDS
from cloudseg.data.labels.masks.survey import Counted, Survey
from cloudseg.geometry.resize import show_size
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.names import files_in, folded
from cloudseg.system.threads import parallel_map


class MaskArray(LabelFormat):
    """0/1 masks (N, classes, H, W), beside the images at `path`. They are in memory if `masks` is given."""

    key_name = "ArraySource"
    name = "masks"
    settings: ClassVar[tuple[str, ...]] = ("classes", "masks", "mask_array")

    def __init__(self, path: Path, data: DataConfig, masks: Any = None) -> None:
        super().__init__(path, data)
        self.given = masks
        self._checked: tuple[list[str], np.ndarray] | None = None

    @classmethod
    def detect(cls, root: Path, data: DataConfig) -> LabelFormat | None:
        images = locate.find(data, "images") or (_whole_set_in(root) if data.root and not data.volumes else None)
        if not (images and is_array_file(images)):
            return None
        found = MaskArray(images, data)
        with suppress(CloudsegError):  # It is reported when the masks are read.
            if len(array_of(found.files[0], data.mask_array, is_mask=True).shape) == 3:
                return ClassArray(images, data)
        return found

    @property
    def _beside(self) -> list[Path]:
        is_in_a_folder = self.given is None and self.path != locate.root_of(self.data)
        return files_in(self.path.parent, self.path.suffix.lower()) if is_in_a_folder else []

    @property
    def test_file(self) -> Path | None:
        beside = self._beside
        tests = [
            each for each in beside if split_of_name(each.stem) == TEST and not re.search(MASK_WORDS, folded(each.stem))
        ]
        return self.path if TEST_ARRAY in arrays_in(self.path) else next(iter(tests), None)

    @property
    def place(self) -> object:
        return self.path

    @property
    def files(self) -> list[Path]:
        is_inside = self.path.suffix.lower() != ".npy" and not self.data.masks and holds_a_mask_too(self.path)
        return [self.path if is_inside else locate.require(self.data, "masks")]

    def contents(self, images: ImageSet, hashes: FileHashes, test_ids: Sequence[str]) -> object:
        return ["images", *hashes.of([self.path, *self.files]).values()]

    def open_images(self, hashes: FileHashes, scaled_like: Reading | None) -> ImageSet:
        return ImageArray.from_file(self.path, self.data, hashes)

    def masks_for(self, images: ImageSet) -> tuple[list[str], np.ndarray]:
        """The classes and the masks, checked against the images."""
        assert isinstance(images, ImageArray)
        self._checked = self._checked or self._load(images)
        return self._checked

    def _name_the_rest(self, problems: Problems) -> None:
        if rest := [each.name for each in self._beside if split_of_name(each.stem) == VAL]:
            problems.warn(
                f"{some(rest)} is neither trained on nor scored. `cloudseg evaluate --data` scores a run on it."
            )

    def _stored(self) -> np.ndarray:
        return loaded_array(self.files[0], array_of(self.files[0], self.data.mask_array, is_mask=True))

    def _load(self, images: ImageArray) -> tuple[list[str], np.ndarray]:
        masks = self._stored() if self.given is None else self.given
        masks = _checked_masks(stacked(masks, "masks"), images.pixels, self.place)
        classes = list(self.data.classes or map(str, range(masks.shape[1])))
        check_class_count(classes, self.place)
        if len(classes) != masks.shape[1]:
            raise CloudsegError(
                f"The masks of {self.place} have {masks.shape[1]} classes, but {len(classes)} were named."
            )
        return classes, masks

    def read(self, images: ImageSet, problems: Problems) -> Labels:
        self._name_the_rest(problems)
        classes, masks = self.masks_for(images)
        encoded = parallel_map(partial(ImageLabels.from_arrays, masks.shape[2:]), masks)
        return Labels(classes, dict(zip(images.ids, encoded)))


class ClassArray(MaskArray):
    """Masks (N, H, W), whose values mean what they would in mask files."""

    settings = (*MaskArray.settings, "values", "ignore")

    @property
    def has_bare_values(self) -> bool:
        return True

    def read(self, images: ImageSet, problems: Problems) -> Labels:
        assert isinstance(images, ImageArray)
        self._name_the_rest(problems)
        masks, data = self._stored(), self.data
        if masks.shape != images.pixels.shape[:3] and masks.shape == (*images.size, len(images.ids)):
            masks = np.moveaxis(masks, 2, 0)
        if masks.shape != images.pixels.shape[:3]:
            raise CloudsegError(
                f"The masks of {self.place} are {masks.shape}, and its images {images.pixels.shape}. Give each image "
                "one."
            )

        def layer(mask: np.ndarray) -> Layer:
            return layers_of(mask[..., None], colour=False)[0]

        counts = list(parallel_map(lambda mask: Counted.of(layer(mask), self.files[0]), masks))
        meaning = meaning_of(Survey.of(self.place, counts, False), data, data.classes or ())
        problems.warn(*meaning.warnings)

        def encode(mask: np.ndarray) -> ImageLabels:
            return encoded_layers([LabelledLayer.of(layer(mask), meaning)], data.target.keeps_objects)

        found = dict(zip(images.ids, parallel_map(encode, masks)))
        return Labels(meaning.classes, found, legend=meaning.legend, notes=[f"Mask values: {meaning}."])


def _whole_set_in(root: Path) -> Path | None:
    """A folder's one file for training, if that has many images with their masks, and is no volume."""
    files = [each for each in files_in(root, *ARRAY_SUFFIXES) if split_of_name(each.stem) not in (VAL, TEST)]
    with suppress(CloudsegError):
        if len(files) == 1 and holds_a_mask_too(files[0]):
            arrays = arrays_in(files[0])
            has_many = any(len(each.shape) == 4 or folded(name).endswith("images") for name, each in arrays.items())
            return files[0] if has_many else None
    return None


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
