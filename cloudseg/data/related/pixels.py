"""Pairs of images that their pixels show to belong together: copies, and neighbouring frames. Time is about linear."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from cloudseg.data.related.views import View, agreement, alignment, detail
from cloudseg.system.threads import parallel_map

_TABLES = 8
_WITHIN_A_BUCKET = 3
_LEAST_VOTES = 3
_TRIED = 3
"""How many partners are tried for each image."""
_ROUNDS = 4
_ENOUGH = 12
"""From this many images on, what they all have in common can be told from what two of them share."""
_COARSE = 40
_FAR, _NEAR = 4, 2.5
"""How many deviations show that the images are in sequence, and then that two of them are neighbours."""


Candidate = list[int]
"""Two images, and whether one is mirrored."""


class Link(NamedTuple):
    strength: float
    first: int
    second: int


def copies(views: Sequence[View]) -> list[Link]:
    """The pairs that show the same thing: mirrored, turned, cropped, shifted or under another light."""
    common = _common_detail(views)

    def own_detail(view: View) -> np.ndarray:
        found = detail(view.grey)
        shared = cv2.resize(common, view.grey.shape[::-1])
        return np.asarray(found * (cv2.blur(shared**2, (7, 7)) < 0.2))

    def tested(candidate: Candidate) -> Link:
        first, second, is_mirrored = candidate
        ours, theirs = views[first], views[second]
        matrix = alignment(ours.corners, theirs.mirrored if is_mirrored else theirs.corners)
        return Link(0 if matrix is None else agreement(own_detail(ours), own_detail(theirs), matrix), first, second)

    candidates = _candidates(views)
    found = list[Link]()
    groups = DisjointSet(range(len(views)))
    tries = dict.fromkeys(range(len(views)), _TRIED)
    for _ in range(_ROUNDS):  # Many copies of one picture may first form several groups, so new groups try again.
        chosen, candidates = _next_tries(candidates, groups, tries)
        links = [
            link
            for link in parallel_map(tested, chosen)
            if link.strength >= _needed(views[link.first], views[link.second])
        ]
        for link in links:
            groups.merge(link.first, link.second)
        tries = {groups[link.first]: _TRIED for link in links}
        found += links
    return found


def _needed(ours: View, theirs: View) -> float:
    """The agreement from which two views show the same thing."""
    return 0.85 if ours.is_coarse or theirs.is_coarse else 0.45


def _next_tries(
    candidates: list[Candidate], groups: DisjointSet, tries: dict[int, int]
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


def _common_detail(views: Sequence[View]) -> np.ndarray:
    """What most images have in one place, such as a frame, a logo, or the room that a fixed camera sees."""
    if len(views) < 4:
        return np.zeros((1, 1), np.float32)
    chosen = views[:: -(-len(views) // 100)]
    details = [cv2.resize(detail(each.grey), chosen[0].grey.shape[::-1]) for each in chosen]
    share = 0.5 if len(views) >= _ENOUGH else 0.8  # Half of a few images may well be copies of one.
    return np.asarray(np.clip(0, *np.quantile(details, [1 - share, share], axis=0)), np.float32)


def _candidates(views: Sequence[View]) -> list[Candidate]:
    """The pairs of images that have corners in common, from the most to the fewest.

    Corners are sorted by some of their bits. Those that are equal in them lie side by side, and give a vote.
    """
    sets = [each.codes for view in views for each in (view.corners, view.mirrored)]
    codes = np.concatenate(sets)
    owners = np.arange(len(sets)).repeat(list(map(len, sets)))
    random = np.random.RandomState(0)  # Its numbers are the same under every version of NumPy.
    votes = []
    for _ in range(_TABLES):
        keys = np.zeros(len(codes), np.int64)
        for bit in random.permutation(256)[: len(codes).bit_length() + 9].tolist():
            keys = keys << 1 | codes[:, bit // 8] >> bit % 8 & 1
        order = np.argsort(keys, kind="stable")
        keys, sorted_owners = keys[order], owners[order]
        for step in range(1, _WITHIN_A_BUCKET + 1):
            at = np.flatnonzero(keys[step:] == keys[:-step])
            first, second = sorted_owners[at], sorted_owners[at + step]
            pairs = (first // 2 * len(views) + second // 2) * 2 + (first + second) % 2
            votes.append(pairs[first // 2 != second // 2])
    pairs, counts = np.unique(np.concatenate(votes), return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= _LEAST_VOTES)]]
    return list(np.column_stack([*np.divmod(pairs // 2, len(views)), pairs % 2]).tolist())


def frames(views: Sequence[View]) -> list[Link]:
    """The images that follow each other and are far more alike than others are, as frames and slices are."""
    if len(views) < _ENOUGH:
        return []
    coarse = np.array(list(parallel_map(_coarse_detail, views)))
    coarse -= coarse.mean(axis=0)
    coarse /= np.linalg.norm(coarse, axis=1, keepdims=True) + 1e-6
    likeness = np.einsum("ij,ij->i", coarse[:-1], coarse[1:])
    some = coarse[:: -(-len(coarse) // 200)]
    others = (some @ some.T)[np.triu_indices(len(some), max(2, len(some) // 8))]
    usual, high = np.quantile(others, [0.5, 0.95])
    # A deviation is taken from the upper tail, since that is where pictures that merely look alike lie.
    deviations = (likeness - usual) / max((high - usual) / 1.64, 0.03)
    if np.count_nonzero(deviations > _FAR) < max(3, len(views) / 10):  # Then the order of the names means nothing.
        return []
    return [Link(float(likeness[row]), row, row + 1) for row in np.flatnonzero(deviations > _NEAR).tolist()]


def _coarse_detail(view: View) -> np.ndarray:
    small = cv2.resize(view.grey.astype(np.float32), (_COARSE, _COARSE), interpolation=cv2.INTER_AREA)
    fine = small - cv2.GaussianBlur(small, (0, 0), 2)
    evened = (np.sign(fine) * np.sqrt(np.abs(fine))).ravel()
    return np.asarray(evened / (np.linalg.norm(evened) + 1e-6))
