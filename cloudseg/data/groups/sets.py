"""Disjoint sets of positions. SciPy has them too, and takes longer to import than a search does on small data."""

from collections.abc import Iterable

import numpy as np


class Sets:
    """The numbers below `count`, each in one set. `sets[row]` is the least member of its set."""

    def __init__(self, count: int) -> None:
        self._parents = list(range(count))

    def __getitem__(self, row: int) -> int:
        parents = self._parents
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    def join(self, rows: Iterable[int]) -> bool:
        """Put these in one set. Returns whether they were in several."""
        least, *others = sorted({self[row] for row in rows})
        for other in others:
            self._parents[other] = least
        return bool(others)

    @property
    def labels(self) -> np.ndarray:
        return np.array([self[row] for row in range(len(self._parents))], int)
