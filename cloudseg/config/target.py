"""The Target: what a data set's labels mean, and so what a model learns, outputs and submits.

This is the only file that knows the tasks by name. All other code asks a Target.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.geometry import rle
from cloudseg.geometry.objects import numbered
from cloudseg.system.errors import CloudsegError

TASKS = ("multilabel", "multiclass", "instances")
"""The values of the key `task`."""
_MOST_IN_16_BITS = 2**16 - 1


@dataclass(frozen=True)
class Target:
    """The classes, and how they relate to pixels and objects.

    A store holds a mask for each class, then one of the objects' cores if objects are separated, and then one of the
    ignored pixels if there are any. A network outputs all but the last kind.
    """

    classes: tuple[str, ...] = ()
    """Their names. There are none until the labels have been read."""
    exclusive: bool = False
    """Whether each pixel has exactly one class."""
    separates_objects: bool = False
    """Whether the network learns to tell apart objects that touch."""
    keeps_objects: bool = False
    """Whether single objects stay apart in the labels and in written tables, where others hold their union."""
    ignores: bool = False
    """Whether some pixels count in neither the loss nor the score."""

    @staticmethod
    def of(task: str, classes: Iterable[str] = (), *, by_objects: bool = False, ignores: bool = False) -> "Target":
        """The target of one of `TASKS`. `by_objects` keeps objects under any task, as a metric may need."""
        instances = task == "instances"
        return Target(tuple(classes), task == "multiclass", instances, instances or by_objects, ignores)

    @property
    def task(self) -> str:
        """The task's name, for files and messages."""
        if self.exclusive:
            return "multiclass"
        return "instances" if self.separates_objects else "multilabel"

    @property
    def independent_classes(self) -> bool:
        """Whether each class is a mask of its own, which a threshold alone decides."""
        return not (self.exclusive or self.separates_objects)

    @property
    def outputs(self) -> int:
        """How many maps a network gives for an image."""
        return len(self.classes) + (1 if self.separates_objects else 0)

    @property
    def planes(self) -> int:
        """How many masks a store holds for an image."""
        return self.outputs + (1 if self.ignores else 0)

    def has_task_of(self, other: "Target") -> bool:
        """Whether the outputs for both mean the same, so that they can be blended or can teach each other."""
        return self.task == other.task

    def with_classes(self, classes: Iterable[str]) -> "Target":
        return replace(self, classes=tuple(classes))

    def as_rles(self, drawing: "Drawing", order: str) -> list[list[np.ndarray]]:
        """For each class, the RLE edges of its mask, or of each of its objects. An empty mask has none."""
        if not self.keeps_objects:
            return [[rle.encode(mask, order)] if mask.any() else [] for mask in drawing.masks()]
        by_class = (rle.encode_labels(numbers, order) for numbers in drawing.objects())
        return [[edges for number, edges in found.items() if number] for found in by_class]

    @property
    def foreground(self) -> list[int]:
        """The positions of the classes other than the background."""
        return [label for label, name in enumerate(self.classes) if name != BACKGROUND]

    def as_images(self, drawing: "Drawing") -> list[np.ndarray]:
        """The pixels of the mask files for an image.

        Exclusive classes give one image of their indices, with `no_class` where a pixel has none. Otherwise each class
        has an image: of 0 and 255, or of its objects' numbers in 16 bits.
        """
        if self.separates_objects:
            images = [numbered(numbers[None]) for numbers in drawing.objects()]
            if max(each.max() for each in images) > _MOST_IN_16_BITS:
                raise CloudsegError(f"A PNG file cannot number over {_MOST_IN_16_BITS:,} objects. Write a .csv file.")
            return [each.astype(np.uint16) for each in images]
        masks = drawing.masks()
        if self.exclusive:
            indices = np.where(masks.any(axis=0), masks.argmax(axis=0), self.no_class)
            return [indices.astype(np.uint8 if indices.max() < 256 else np.uint16)]
        return list(masks.view(np.uint8) * np.uint8(255))

    @property
    def no_class(self) -> int:
        """What an image of exclusive classes' indices holds where no class was predicted, as on no-data."""
        if BACKGROUND in self.classes:
            return self.classes.index(BACKGROUND)
        return max(255, len(self.classes))


class Drawing(Protocol):
    """What was predicted for one image, in whichever form the target asks for."""

    def masks(self) -> np.ndarray:
        """(classes, H, W) booleans."""

    def objects(self) -> np.ndarray:
        """(classes, H, W) numbers of the objects, with 0 for the background."""
