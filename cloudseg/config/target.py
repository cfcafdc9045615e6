"""The Target: a data set's classes under a task, and so how many masks a store holds and a network gives."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.tasks import task_named
from cloudseg.tasks.base import Task


@dataclass(frozen=True)
class Target:
    """A store holds a mask for each class, then any that the task adds, and then one of any ignored pixels.

    A network gives a map for each class, and then any that the task adds.
    """

    classes: tuple[str, ...] = ()
    """Their names. There are none until the labels have been read."""
    task: Task = field(default_factory=task_named)
    keeps_objects: bool = False
    """Whether single objects stay apart in the labels and in written tables, where others hold their union."""
    ignores: bool = False
    """Whether some pixels count in neither the loss nor the score."""

    @staticmethod
    def of(name: str, classes: Iterable[str] = (), *, by_objects: bool = False, ignores: bool = False) -> "Target":
        """The target of the task of this name. `by_objects` keeps objects under any task, as a metric may need."""
        task = task_named(name)
        return Target(tuple(classes), task, task.learns_objects or by_objects, ignores)

    @property
    def outputs(self) -> int:
        """How many maps a network gives for a case."""
        return len(self.classes) + self.task.extra_maps

    @property
    def planes(self) -> int:
        """How many masks a store holds for a case."""
        return len(self.classes) + self.task.extra_masks + (1 if self.ignores else 0)

    @property
    def foreground(self) -> list[int]:
        """The positions of the classes other than the background."""
        return [label for label, name in enumerate(self.classes) if name != BACKGROUND]

    def with_classes(self, classes: Iterable[str]) -> "Target":
        return replace(self, classes=tuple(classes))
