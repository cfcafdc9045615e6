"""Plain copies: pictures that are the same once they are resized, saved again, relit, mirrored or turned."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from cloudseg.data.groups.near import distances, near_pairs
from cloudseg.data.groups.views import thumbnail, turned_hashes, turns
from cloudseg.system.sampling import spread

_SPARE_BITS = 3
_MAY_BE_ALIKE, _SURELY_ALIKE = 72, 32
"""The most bits in which two hashes differ: for their thumbnails to be compared, and where there are none."""
_ALIKE, _ALIKE_BEYOND_THE_USUAL = 0.88, 0.8
"""The correlations of two thumbnails from which they are one picture: as they are, and less the mean of all."""
ENOUGH = 12
"""From this many images on, what they all have in common can be told from what two of them share."""


def near_hashes(hashes: np.ndarray, most: int = _SURELY_ALIKE) -> np.ndarray:
    """(pairs, 4): two images, the turn of the second that is like the first, and the bits in which they then differ."""
    rows = np.flatnonzero(hashes.any(axis=1))
    if len(rows) < 2:
        return np.zeros((0, 4), int)
    turned = turned_hashes(hashes[rows])
    first, second = np.sort(np.array(near_pairs(turned.reshape(-1, 32), most, _SPARE_BITS)) % len(rows), axis=0)
    first, second = np.divmod(np.unique((first * len(rows) + second)[first != second]), len(rows))
    by_turn = np.array([distances(turned[0, first], each[second]) for each in turned])
    pairs = np.column_stack([rows[first], rows[second], by_turn.argmin(axis=0), by_turn.min(axis=0)])
    return np.asarray(pairs[pairs[:, 3] <= most], int)


def copies(hashes: np.ndarray, views: Sequence[bytes]) -> list[tuple[int, int]]:
    """The pairs of copies. An image whose view is empty is judged by its hash alone."""
    small = lru_cache(maxsize=4096)(lambda row: thumbnail(views[row]))
    known = [row for row, view in enumerate(views) if view]
    usual = np.mean(list(map(small, spread(known, 100))), axis=0) if len(known) >= ENOUGH else 0

    def are_copies(first: int, second: int, turn: int, distance: int) -> bool:
        if not (views[first] and views[second]):
            return distance <= _SURELY_ALIKE
        ours, theirs = small(first), turns(small(second))[turn]
        if (ours * theirs).sum() < _ALIKE:
            return False
        ours, theirs = ours - usual, theirs - usual  # A fixed camera sees one room in all its pictures.
        return bool((ours * theirs).sum() >= _ALIKE_BEYOND_THE_USUAL * np.linalg.norm(ours) * np.linalg.norm(theirs))

    return [(pair[0], pair[1]) for pair in near_hashes(hashes, _MAY_BE_ALIKE).tolist() if are_copies(*pair)]
