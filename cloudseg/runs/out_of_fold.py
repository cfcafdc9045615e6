"""A run's held-out results in the forms that people stack and analyse: arrays by image id, and a DataFrame."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.files.listing import Finder
from cloudseg.geometry.resize import DownsampleMethod, Size
from cloudseg.scoring.brier import brier
from cloudseg.scoring.evidence import Truth
from cloudseg.scoring.metrics import DICE, scores_or_nan
from cloudseg.scoring.predictions import PredictionFile
from cloudseg.scoring.scorer import image_dice
from cloudseg.scoring.scores import Scores
from cloudseg.system.errors import CloudsegError
from cloudseg.system.threads import parallel_map

if TYPE_CHECKING:
    import pandas as pd


class NotHeldOut(CloudsegError, KeyError):
    """An id that no finished fold has predicted."""

    def __str__(self) -> str:
        return str(CloudsegError(*self.args))


class OutOfFold(Mapping[str, np.ndarray]):
    """Each image's probabilities, from the fold that held it out. They are read from disk when they are asked for."""

    def __init__(
        self, catalog: Catalog, folds: np.ndarray, files: dict[int, Path], method: DownsampleMethod, size: Size | None
    ) -> None:
        self.catalog = catalog
        self.folds = folds
        self.files = {fold: PredictionFile(path) for fold, path in files.items()}
        self.method = method
        self.size = size
        self.rows = {name: row for row, name in enumerate(catalog.ids) if folds[row] in files}
        self.find = Finder(self.rows)

    def __getitem__(self, name: str) -> np.ndarray:
        try:
            row = self.rows[self.find(str(name))]
        except CloudsegError:
            example = f" Its ids are like {next(iter(self))!r}." if self else ""
            raise NotHeldOut(f"No finished fold of this run held out {name!r}.{example}") from None
        return self.catalog.entries[row].as_shown(self._maps(row)) / np.float32(255)

    def _maps(self, row: int) -> np.ndarray:
        source = self.catalog.entries[row].size
        maps = self.files[self.folds[row]][row].restore(self.method, source, self.size or source).maps
        return maps[: len(self.catalog.classes)]

    def brier_scores(self, rows: np.ndarray) -> np.ndarray:
        """Those of some rows of the catalog, worked out anew."""

        def score(row: int) -> float:
            return brier(self._maps(row), Truth.of(self.catalog, row, self.size, DICE))

        return np.fromiter(parallel_map(score, rows.tolist()), float)

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)


def image_table(scores: Scores) -> "pd.DataFrame":
    import pandas as pd

    by_class = scores_or_nan(scores.metric, scores.points[:, :, None])
    columns = {
        "fold": scores.folds,
        "score": scores_or_nan(scores.metric, scores.points),
        "dice": image_dice(scores.catalog, scores.areas),
        **{f"score[{name}]": values for name, values in zip(scores.catalog.classes, by_class.T)},
    }
    return pd.DataFrame(columns, pd.Index(scores.catalog.ids, name="image"))
