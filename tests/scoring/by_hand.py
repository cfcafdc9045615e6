"""Each metric, the slow and plain way, from boolean masks (images, classes, H, W) or from sets of pixels."""

from fractions import Fraction

import numpy as np
from scipy import ndimage

from tests.helpers import slow_dice

TEN = [Fraction(k, 20) for k in range(10, 20)]


def pairs(predicted, true):
    return [pair for image in zip(predicted, true) for pair in zip(*image)]


def mean_dice(predicted, true):
    return np.mean([slow_dice(a, b) for a, b in pairs(predicted, true)])


def dice_skipping(predicted, true):
    return np.mean([slow_dice(a, b) for a, b in pairs(predicted, true) if a.any() or b.any()] or 1)


def f_score(beta, hits, false, missed):
    total = (1 + beta**2) * hits + beta**2 * missed + false
    return (1 + beta**2) * hits / total if total else 1


def pooled_f(beta):
    return lambda ours, true: f_score(beta, (ours & true).sum(), (ours & ~true).sum(), (~ours & true).sum())


def pooled_iou(predicted, true):
    overlaps, unions = (predicted & true).sum((0, 2, 3)), (predicted | true).sum((0, 2, 3))
    return np.mean([overlap / union for overlap, union in zip(overlaps, unions) if union] or 1)


def iou_thresholds(predicted, true):
    def passed(a, b):
        union = int((a | b).sum())
        return np.mean([Fraction(int((a & b).sum()), union) > level for level in TEN]) if union else 1

    return np.mean([passed(a, b) for a, b in pairs(predicted, true)])


def of_objects(name, predicted, true):
    """One image's score, from two lists of sets of pixels."""
    scores = []
    for level in TEN:
        hits = sum(any(Fraction(len(a & b), len(a | b)) > level for b in true) for a in predicted)
        false, missed = len(predicted) - hits, len(true) - hits
        ap = hits / (hits + false + missed) if predicted or true else 1
        scores.append(ap if name == "object_ap" else f_score(2, hits, false, missed))
    return np.mean(scores)


def sets_in(labels):
    return [set(np.flatnonzero(labels == number).tolist()) for number in np.unique(labels) if number]


def of_parts(name):
    def score(predicted, true):
        parts = ([sets_in(ndimage.label(mask)[0]) for mask in pair] for pair in pairs(predicted, true))
        return np.mean([of_objects(name, *each) for each in parts])

    return score


BY_HAND = {
    "dice": mean_dice,
    "dice:skip_empty": dice_skipping,
    "global_dice": pooled_f(1),
    "iou": pooled_iou,
    "fbeta": pooled_f(0.5),
    "fbeta:2": pooled_f(2),
    "iou_thresholds": iou_thresholds,
    "object_ap": of_parts("object_ap"),
    "object_f2": of_parts("object_f2"),
}
