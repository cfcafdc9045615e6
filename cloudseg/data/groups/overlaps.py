"""Overlapping pictures: crops, shifts and turns of one, or tiles that share ground. Their corners find them."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np

from cloudseg.data.groups.copies import ENOUGH
from cloudseg.data.groups.near import near_pairs
from cloudseg.data.groups.sets import Sets
from cloudseg.data.groups.views import detail, is_coarse, picture
from cloudseg.system.progress import progress
from cloudseg.system.sampling import spread
from cloudseg.system.threads import batched_map

_CORNERS = 120
_PATCH = 21
_BLOCK = 16
_SPARE_BITS = 7
_SAME_CORNER = 40
"""The most bits in which two codes of one corner differ."""
_LEAST_SHARED = 3
_TRIED = 3
"""How many partners are tried for each image."""
_ROUNDS = 4
_LEAST_MATCHES = 8
_LEAST_OVERLAP = 0.4
_AGREES = 0.55
"""The correlation from which a block is the same in both views."""
_SAME, _SAME_IF_COARSE = 0.45, 0.85
"""The share of agreeing blocks from which two views show the same thing."""

Candidate = list[int]
"""Two images, and whether one is mirrored."""


class _Corners(NamedTuple):
    points: np.ndarray
    """(corners, 2): x and y in the view."""
    codes: np.ndarray
    """(corners, 32) uint8: ORB's 256 bits on what lies around each. Turning the picture leaves them alike."""


def overlaps(views: Sequence[bytes], sides: np.ndarray | None = None) -> list[tuple[int, int]]:
    """The pairs that show the same thing. With `sides`, only pairs of which one is on each side are looked for."""
    corners = list(progress(batched_map(_corners_of, views), len(views), "Looking for copies"))
    common = _common_detail(views)

    def own_detail(view: bytes) -> np.ndarray:
        found = detail(picture(view))
        return np.asarray(found * (cv2.blur(cv2.resize(common, found.shape[::-1]) ** 2, (7, 7)) < 0.2))

    def overlap(candidate: Candidate) -> bool:
        first, second, is_mirrored = candidate
        if (matrix := _alignment(corners[first][0], corners[second][is_mirrored])) is None:
            return False
        needed = _SAME_IF_COARSE if is_coarse(views[first]) or is_coarse(views[second]) else _SAME
        return _agreement(own_detail(views[first]), own_detail(views[second]), matrix) >= needed

    candidates = _candidates(corners, sides)
    found = list[tuple[int, int]]()
    groups = Sets(len(views))
    tries = dict.fromkeys(range(len(views)), _TRIED)
    for _ in range(_ROUNDS):  # Many copies of one picture may first form several groups, so new groups try again.
        chosen, candidates = _next_tries(candidates, groups, tries)
        pairs = [(first, second) for first, second, _ in compress(chosen, batched_map(overlap, chosen))]
        for pair in pairs:
            groups.join(pair)
        tries = {groups[first]: _TRIED for first, _ in pairs}
        found += pairs
    return found


def _corners_of(view: bytes) -> tuple[_Corners, _Corners]:
    """Those of a view, and those of its mirror image. The points of both are in the view itself."""
    even = cv2.addWeighted(found := detail(picture(view)), 50, found, 0, 128, dtype=cv2.CV_8U)
    orb = cv2.ORB.create(_CORNERS, 1.25, 2, _PATCH // 2 + 1, 0, 2, cv2.ORB_FAST_SCORE, _PATCH, 40)

    def corners(grey: np.ndarray) -> _Corners:
        points, codes = orb.detectAndCompute(grey, None)
        return _Corners(cv2.KeyPoint.convert(points), codes) if points else _NO_CORNERS

    points, codes = corners(cv2.flip(even, 1))
    return corners(even), _Corners(np.abs(points - np.array([even.shape[1] - 1, 0], np.float32)), codes)


_NO_CORNERS = _Corners(np.zeros((0, 2), np.float32), np.zeros((0, 32), np.uint8))


def _candidates(corners: Sequence[tuple[_Corners, _Corners]], sides: np.ndarray | None) -> list[Candidate]:
    """The pairs of images that have corners in common, from the most to the fewest."""
    sets = [each.codes for both in corners for each in both]
    owners = np.arange(len(sets)).repeat(list(map(len, sets)))
    first, second = (owners[each] for each in near_pairs(np.concatenate(sets), _SAME_CORNER, _SPARE_BITS))
    wanted = first // 2 != second // 2 if sides is None else sides[first // 2] != sides[second // 2]
    pairs = (first // 2 * len(corners) + second // 2) * 2 + (first + second) % 2
    pairs, counts = np.unique(pairs[wanted], return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= _LEAST_SHARED)]]
    return list(np.column_stack([*np.divmod(pairs // 2, len(corners)), pairs % 2]).tolist())


def _next_tries(
    candidates: list[Candidate], groups: Sets, tries: dict[int, int]
) -> tuple[list[Candidate], list[Candidate]]:
    """The first candidates that would join two groups, as many as each group has tries for, and the rest."""
    chosen, rest = [], []
    for candidate in candidates if tries else ():
        ends = {groups[row] for row in candidate[:2]}
        if len(ends) == 2 and any(tries.get(end, 0) > 0 for end in ends):
            tries.update({end: tries.get(end, 0) - 1 for end in ends})
            chosen.append(candidate)
        elif len(ends) == 2:
            rest.append(candidate)
    return chosen, rest


def _common_detail(views: Sequence[bytes]) -> np.ndarray:
    """What most images have in one place, such as a frame, a logo, or the room that a fixed camera sees."""
    if len(views) < 4:
        return np.zeros((1, 1), np.float32)
    details = [detail(picture(each)) for each in spread(views, 100)]
    details = [cv2.resize(each, details[0].shape[::-1]) for each in details]
    share = 0.5 if len(views) >= ENOUGH else 0.8  # Half of a few images may well be copies of one.
    return np.asarray(np.clip(0, *np.quantile(details, [1 - share, share], axis=0)), np.float32)


def _alignment(ours: _Corners, theirs: _Corners) -> np.ndarray | None:
    """The affine map that lays one view on another, if enough corners agree on one."""
    if min(len(ours.points), len(theirs.points)) < _LEAST_MATCHES:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, True).match(ours.codes, theirs.codes)
    best = sorted((each for each in matches if each.distance < 64), key=lambda each: each.distance)[:40]
    if len(best) < _LEAST_MATCHES:
        return None
    points = ours.points[[each.queryIdx for each in best]], theirs.points[[each.trainIdx for each in best]]
    matrix, agreeing = cv2.estimateAffine2D(*points, ransacReprojThreshold=2.5, maxIters=200)
    if matrix is None or agreeing.sum() < _LEAST_MATCHES:
        return None
    scales = np.linalg.svd(matrix[:, :2], compute_uv=False)
    return matrix if scales.min() > 0.5 and scales.max() < 2 else None


def _agreement(ours: np.ndarray, theirs: np.ndarray, matrix: np.ndarray) -> float:
    """The share of blocks in which two details agree, once aligned. Blocks that are flat in either do not count.

    Pictures that merely look alike agree along a rim, a logo or a horizon, and nowhere else.
    """
    size = theirs.shape[::-1]
    moved = cv2.warpAffine(ours, matrix, size)
    covered = cv2.warpAffine(np.ones_like(ours), matrix, size).mean()
    if covered * max(1, theirs.size / ours.size / abs(np.linalg.det(matrix[:, :2]))) < _LEAST_OVERLAP:
        return 0
    blocks = size[0] // _BLOCK, size[1] // _BLOCK
    both, first, second = (
        cv2.resize(each, blocks, interpolation=cv2.INTER_AREA) for each in (moved * theirs, moved**2, theirs**2)
    )
    has_detail = np.minimum(first, second) > 0.05
    agrees = both > _AGREES * np.sqrt(first * second)
    return float((agrees & has_detail).sum() / max(has_detail.sum(), 0.15 * has_detail.size))
