"""The labels of a user's own Reader."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.cases.catalog import check_class_count
from cloudseg.data.cases.problems import Problems
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.formats.reading import Reading
from cloudseg.data.images.base import ImageSet
from cloudseg.data.images.reader import ReaderImages
from cloudseg.data.images.user_reader import Annotation
from cloudseg.data.labels.base import ImageLabels, LabelFormat, Labels
from cloudseg.geometry.resize import Size
from cloudseg.system.errors import CloudsegError
from cloudseg.system.threads import parallel_map


class ReaderLabels(LabelFormat):
    """The masks or annotations that a Reader returns, checked."""

    key_name = "CustomSource"

    @classmethod
    def detect(cls, root: Path, data: DataConfig) -> LabelFormat | None:
        return cls(root, data) if data.source else None

    @property
    def place(self) -> object:
        return self.data.source

    def contents(self, images: ImageSet, hashes: FileHashes, test_ids: Sequence[str]) -> object:
        return images.contents()  # The reader lists all its files together.

    def open_images(self, hashes: FileHashes, scaled_like: Reading | None) -> ImageSet:
        return ReaderImages(self.data, "train", hashes)

    def read(self, images: ImageSet, problems: Problems) -> Labels:
        assert isinstance(images, ReaderImages)
        check_class_count(images.classes, self.place)
        sizes = {name: images.header(name).size for name in images.ids}

        def of_image(name: str) -> tuple[ImageLabels, str | None]:
            given = images.reader.masks(name)
            annotation = given if isinstance(given, Annotation) else Annotation(np.asarray(given))
            call = f"{self.place}.masks({name!r})"
            return _encoded(annotation, len(images.classes), sizes[name], call), annotation.group

        labels = Labels(images.classes, {})
        for name, (encoded, group) in zip(images.ids, parallel_map(of_image, images.ids)):
            labels.images[name] = encoded
            if group is not None:
                labels.groups[name] = str(group)
        return labels


def _encoded(annotation: Annotation, classes: int, size: Size, call: str) -> ImageLabels:
    """`call` is the call that returned the annotation, for messages."""

    def checked(values: Any, what: str, shape: tuple[int, ...], most: float) -> np.ndarray:
        values = np.asarray(values)
        is_whole = values.dtype.kind != "f" or np.array_equal(values, np.rint(values))
        if values.shape != shape or not is_whole or values.min() < 0 or values.max() > most:
            raise CloudsegError(
                f"{call} must return {what} of the shape {shape}; got {values.shape}, "
                f"from {values.min(initial=0)} to {values.max(initial=0)}."
            )
        return values

    masks, objects, ignored, _ = annotation
    if masks is None and objects is None:
        raise CloudsegError(f"{call} must return masks or objects. For an image with neither, give masks of zeros.")
    if masks is not None:
        masks = checked(masks, "0/1", (classes, *size), 1)
    if objects is not None:
        objects = checked(objects, "objects as whole numbers from 0,", (classes, *size), math.inf)
    if ignored is not None:
        ignored = checked(ignored, "ignored pixels as 0/1", size, 1)
    if masks is not None and objects is not None and not np.array_equal(masks != 0, objects != 0):
        raise CloudsegError(f"{call} returns masks and objects that cover different pixels. Give the objects alone.")
    return ImageLabels.from_arrays(size, () if masks is None else masks, () if objects is None else objects, ignored)
