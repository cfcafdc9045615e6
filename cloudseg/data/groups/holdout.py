"""The Holdout: which images each fold holds out, and which others it gives up since they are related to those."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cloudseg.system.digests import digest_of

UNUSED = -1
"""The fold of an image that is neither trained on nor scored."""


@dataclass(frozen=True)
class Holdout:
    """Images are named by their positions in the catalog."""

    folds: np.ndarray
    given_up: dict[int, list[int]] = field(default_factory=dict)
    """For each fold, the images that it does not train on, since it holds out a relative of theirs."""
    leaked: list[int] = field(default_factory=list)
    """The held-out images that have a relative in training all the same, under a split that the user chose."""
    scope: str = ""
    """What the score is true of, if all the images are of one patient, stack or scene."""

    def trained_on(self, fold: int | None) -> np.ndarray:
        """For each image, whether a fold's model learns from it. None stands for a model that holds nothing out."""
        if fold is None:
            return np.ones(len(self.folds), bool)
        trained = (self.folds != fold) & (self.folds != UNUSED)
        trained[self.given_up.get(fold, [])] = False
        return np.asarray(trained)

    @property
    def digest(self) -> str:
        folds = self.folds.tolist()
        return digest_of([folds, sorted(self.given_up.items())] if self.given_up else folds)

    def to_dict(self) -> dict[str, Any]:
        """All that a table of the used images' folds does not say. It is empty for plain folds."""
        unused = np.flatnonzero(self.folds == UNUSED).tolist()
        values = {"unused": unused, "given_up": self.given_up, "leaked": self.leaked, "scope": self.scope}
        return {name: value for name, value in values.items() if value}

    @staticmethod
    def from_dict(listed: list[int], values: dict[str, Any]) -> "Holdout":
        """`listed` are the folds of the images that are used."""
        unused = values.get("unused", [])
        folds = np.full(len(listed) + len(unused), UNUSED)
        folds[np.setdiff1d(np.arange(len(folds)), unused)] = listed
        given_up = {int(fold): rows for fold, rows in values.get("given_up", {}).items()}
        return Holdout(folds, given_up, values.get("leaked", []), values.get("scope", ""))
