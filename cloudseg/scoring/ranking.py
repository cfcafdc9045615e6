"""Average precision as pycocotools works it out, from objects that are ranked by their confidence."""

from collections.abc import Sequence

import numpy as np

from cloudseg.scoring.matching import Matches

COCO_THRESHOLDS = tuple(np.linspace(0.5, 0.95, 10).tolist())
COCO_LIMIT = 100
"""COCO counts only so many objects of an image and class: the most confident."""
_RECALLS = np.linspace(0, 1, 101)

Ranked = np.ndarray
"""(objects, 1 + thresholds), most confident first: each one's confidence, and 1 for each threshold that it passes."""


def ranked(matches: Matches, thresholds: Sequence[float], limit: int | None) -> Ranked:
    """One image's objects of one class. Each in turn takes the free true object that it overlaps best."""
    numbers = np.flatnonzero(matches.areas)
    numbers = numbers[np.argsort(-matches.confidences[numbers], kind="stable")][:limit]
    ranks = np.full(len(matches.areas), -1)
    ranks[numbers] = np.arange(len(numbers))
    ranks, ious = ranks[matches.predicted], matches.shared / matches.unions
    order = np.lexsort((-matches.true, -ious, ranks))
    order = order[ranks[order] >= 0]
    table = np.zeros((len(numbers), 1 + len(thresholds)))
    table[:, 0] = matches.confidences[numbers]
    for column, threshold in enumerate(thresholds, 1):
        table[ranks[matches.one_to_one(order[ious[order] >= threshold])], column] = 1
    return table


def average_precision(table: Ranked, true_count: int) -> float:
    """The best precision at or beyond each of 101 recalls, averaged over those and over the thresholds."""
    if not (true_count and len(table)):
        return 0.0
    hits = table[:, 1:].cumsum(axis=0)
    best = np.maximum.accumulate((hits / np.arange(1, len(table) + 1)[:, None])[::-1])[::-1]
    places = (np.searchsorted(column / true_count, _RECALLS) for column in hits.T)
    return float(np.mean([np.append(column, 0)[at] for column, at in zip(best.T, places)]))


def points_by_image(tables: Sequence[Ranked], true_counts: np.ndarray) -> np.ndarray:
    """Each image's part in one class's AP over all the images. The parts add up to the AP times the true objects.

    An image's part is how much that sum grows with the image's weight. A found object earns the precision at its rank,
    and lifts the precision of those after it. A false one lowers theirs. So the parts also give the AP's uncertainty.
    """
    table = np.concatenate(tables)
    order = np.argsort(-table[:, 0], kind="stable")
    hits = table[order, 1:]
    ranks = np.arange(1, len(table) + 1)[:, None]
    precisions = hits * hits.cumsum(axis=0) / ranks

    def from_here_on(values: np.ndarray) -> np.ndarray:
        return np.asarray(values[::-1].cumsum(axis=0)[::-1])

    parts = (precisions + hits * from_here_on(hits / ranks) - from_here_on(precisions / ranks)).mean(axis=1)
    images = np.arange(len(tables)).repeat(list(map(len, tables)))[order]
    earned = np.bincount(images, parts, minlength=len(tables))
    exact = average_precision(table[order], true_counts.sum()) * true_counts.sum()
    return np.asarray(earned * (exact / earned.sum() if exact else 0))
