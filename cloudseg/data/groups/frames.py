"""Neighbouring frames of a video, and slices of a stack."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from cloudseg.data.groups.copies import ENOUGH
from cloudseg.data.groups.views import picture
from cloudseg.system.sampling import spread
from cloudseg.system.threads import batched_map

_COARSE = 40
_FAR, _NEAR = 4, 2.5
"""How many deviations show that the images are in sequence, and then that two of them are neighbours."""


_ALIKE = 1
"""So many are enough between two pairs of neighbours, since one slice of a stack may be blurred or torn."""


def frames(views: Sequence[bytes], is_a_copy: Sequence[bool]) -> list[tuple[int, int]]:
    """The images that follow each other and are far more alike than others are.

    `is_a_copy` says of each but the last whether it is a copy of the next. Copies side by side make no sequence.
    """
    if len(views) < ENOUGH:
        return []
    sample = np.array(list(map(_coarse_detail, spread(views, 200))))
    usual = sample.mean(axis=0)

    def beyond_the_usual(coarse: np.ndarray) -> np.ndarray:
        return np.asarray((coarse - usual) / (np.linalg.norm(coarse - usual) + 1e-6))

    every = batched_map(lambda view: beyond_the_usual(_coarse_detail(view)), views)
    likeness = np.array([(first * second).sum() for first, second in pairwise(every)])
    sample = np.array(list(map(beyond_the_usual, sample)))
    others = (sample @ sample.T)[np.triu_indices(len(sample), max(2, len(sample) // 8))]
    middle, high = np.quantile(others, [0.5, 0.95])
    # A deviation is taken from the upper tail, since that is where pictures that merely look alike lie.
    deviations = (likeness - middle) / max((high - middle) / 1.64, 0.03)
    if np.count_nonzero((deviations > _FAR) & ~np.array(is_a_copy)) < max(3, is_a_copy.count(False) / 10):
        return []  # The order of the names means nothing.
    is_near = deviations > _NEAR
    is_within_a_run = np.r_[True, is_near[:-1]] & np.r_[is_near[1:], True] & (deviations > _ALIKE)
    return [(row, row + 1) for row in np.flatnonzero(is_near | is_within_a_run).tolist()]


def _coarse_detail(view: bytes) -> np.ndarray:
    small = cv2.resize(picture(view), (_COARSE, _COARSE), interpolation=cv2.INTER_AREA)
    fine = small - cv2.GaussianBlur(small, (0, 0), 2)
    evened = np.copysign(np.sqrt(np.abs(fine)), fine).ravel()
    return np.asarray(evened / (np.linalg.norm(evened) + 1e-6))
