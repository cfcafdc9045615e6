"""The public base class for a user's own reader of images and labels, which `data.source` names."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Annotation(NamedTuple):
    """One image's labels, where they are more than a mask for each class. Every array has the image's size.

    Args:
        masks: 0/1 (classes, H, W). It may be left out if there are `objects`.
        objects: whole numbers (classes, H, W): each object's own number, and 0 for the background.
        ignored: 0/1 (H, W): the pixels that count in neither the loss nor the score.
        group: a name, such as a patient's. Images with the same one share a fold.
    """

    masks: np.ndarray | None = None
    objects: np.ndarray | None = None
    ignored: np.ndarray | None = None
    group: str | None = None


class Reader(ABC):
    """The base class for reading a data set that cloudseg has no format for.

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
    def masks(self, name: str) -> np.ndarray | Annotation:
        """Its masks as 0/1 (classes, H, W), or a `cloudseg.Annotation`. This is not called for the test split."""
