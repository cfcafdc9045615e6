"""The Fold: which images one of a run's models holds out."""

from dataclasses import dataclass

import numpy as np

from cloudseg.system.errors import CloudsegError

_FULL_SEED = 10**9
"""The seed that sets the random numbers of a `fold=full` model apart from those of every numbered fold."""


@dataclass(frozen=True)
class Fold:
    number: int | None
    """The part of the split that is held out. It is None for `fold=full`, which holds nothing out."""

    def __str__(self) -> str:
        """What `fold=` calls it."""
        return "full" if self.number is None else str(self.number)

    @property
    def seed(self) -> int:
        """What it adds to the run's seed."""
        return _FULL_SEED if self.number is None else self.number

    def holds_out(self, folds: np.ndarray) -> np.ndarray:
        """For each image, whether it is held out. `folds` has each image's part of the split."""
        return np.zeros(len(folds), bool) if self.number is None else np.asarray(folds == self.number)


NOTHING_HELD_OUT = Fold(None)


def chosen_folds(choice: str, count: int) -> list[Fold]:
    """The folds that a value of the key `fold` asks for, of a split into `count` parts."""
    if choice == str(NOTHING_HELD_OUT):
        return [NOTHING_HELD_OUT]
    if choice != "all" and int(choice) >= count:
        raise CloudsegError(f"fold={choice}, but there are {count} folds. Choose 0 to {count - 1}, all or full.")
    return list(map(Fold, range(count) if choice == "all" else [int(choice)]))
