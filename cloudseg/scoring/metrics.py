"""Metrics: what is counted for each mask, and how those counts become a score."""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from cloudseg.scoring import ranking
from cloudseg.scoring.base import IOU_THRESHOLDS, Areas, Metric, mean_of_present, share_of, thresholds_passed
from cloudseg.scoring.matching import Matches
from cloudseg.scoring.volume_metrics import Hausdorff95, SurfaceDice, UwMadison, VesuviusSurface, VolumeDice
from cloudseg.system.errors import CloudsegError, some, unknown
from cloudseg.system.plugins import call, is_import_path, subclass_of


def _f_score(
    beta: float, overlap: np.ndarray, predicted: np.ndarray, true: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return (1 + beta**2) * overlap, beta**2 * true + predicted


class Pooled(Metric):
    """A metric that makes one ratio of all classes' points."""

    def score(self, totals: np.ndarray) -> np.ndarray:
        return super().score(totals.sum(axis=-2, keepdims=True))


class Dice(Metric):
    """The mean Dice of every (image, class) pair. A pair that is empty on both sides scores 1."""

    name = "Dice"

    def count(self, overlap: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> tuple[ArrayLike, ArrayLike]:
        return share_of(2.0 * overlap, predicted + true), 1


class DiceSkippingEmpty(Pooled):
    """The mean Dice of the pairs that are not empty on both sides."""

    name = "non-empty Dice"

    def count(self, overlap: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> tuple[ArrayLike, ArrayLike]:
        return 2.0 * overlap / np.maximum(predicted + true, 1), predicted + true > 0


class FBeta(Pooled):
    """The F-score of all pixels together. Recall weighs `beta` times as much as precision, so 1 gives Dice."""

    def __init__(self, beta: float, name: str | None = None) -> None:
        self.beta = beta
        self.name = name or f"F{beta:g}"

    def count(self, overlap: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> tuple[ArrayLike, ArrayLike]:
        return _f_score(self.beta, overlap, predicted, true)


class MeanIoU(Metric):
    """Each class's IoU over all images, averaged. A class that is neither true nor predicted anywhere is left out."""

    name = "mIoU"

    def count(self, overlap: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> tuple[ArrayLike, ArrayLike]:
        return overlap, predicted + true - overlap


class IoUThresholds(Metric):
    """The share of the ten IoU thresholds that a whole mask passes, averaged over masks."""

    name = "IoU thresholds"

    def count(self, overlap: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> tuple[ArrayLike, ArrayLike]:
        union = predicted + true - overlap
        return np.where(union == 0, 1.0, thresholds_passed(overlap, union) / IOU_THRESHOLDS), 1


class ObjectAP(Metric):
    """Matched objects over matched, false and missed ones, as in the 2018 Data Science Bowl."""

    name = "object AP"
    by_objects = True

    def count(self, overlap: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> tuple[ArrayLike, ArrayLike]:
        return share_of(overlap, predicted + true - overlap), 1


class ObjectF2(Metric):
    """The F2 score of matched objects, as in Airbus Ship Detection."""

    name = "object F2"
    by_objects = True

    def count(self, overlap: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> tuple[ArrayLike, ArrayLike]:
        return share_of(*_f_score(2, overlap, predicted, true)), 1


class Panoptic(Metric):
    """Panoptic quality: the summed IoU of the pairs over 0.5, out of the mean count of predicted and true objects."""

    name = "panoptic quality"
    by_objects = skips_background = True

    def matched_objects(self, matches: Matches) -> np.ndarray:
        return np.array([(matches.shared / matches.unions)[matches.over_a_half].sum()])

    def count(self, overlap: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> tuple[ArrayLike, ArrayLike]:
        return overlap, (predicted + true) / 2


class MatchedF1(Metric):
    """The summed Dice of the best pairing of a mask's objects, out of the larger count of objects, as at Recod.ai."""

    name = "matched F1"
    by_objects = skips_background = True

    def matched_objects(self, matches: Matches) -> np.ndarray:
        return np.array([matches.best_summed_dice])

    def count(self, overlap: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> tuple[ArrayLike, ArrayLike]:
        return share_of(overlap, np.maximum(predicted, true)), 1


class MaskAP(Metric):
    """COCO's average precision of masks, averaged over the classes that have a true object.

    It does not add up over images. `count` gives an image's own AP, weighted by its true objects, and rules are fitted
    to that. For a score, `ranked_together` replaces those points.
    """

    by_objects = skips_background = True

    def __init__(self, threshold: float | None = None, most: int | None = ranking.COCO_LIMIT) -> None:
        self.most_ranked = most
        self.ranks_at = [threshold] if threshold else ranking.COCO_THRESHOLDS
        self.name = f"mask AP at {threshold:g}" if threshold else "mask AP" if most else "mask AP of all objects"

    def matched_objects(self, matches: Matches) -> np.ndarray:
        count = len(matches.true_areas)
        table = ranking.ranked(matches, self.ranks_at, self.most_ranked)
        return np.array([count * ranking.average_precision(table, count)])

    def count(self, overlap: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> tuple[ArrayLike, ArrayLike]:
        return overlap, true

    def score(self, totals: np.ndarray) -> np.ndarray:
        has_false_alone = (totals[..., 0] < 0).any(axis=-1) & ~totals[..., 1].any(axis=-1)
        return np.where(has_false_alone, 0, mean_of_present(totals).clip(0, 1))  # One image's part may lie outside.


DICE = Dice()
METRICS: dict[str, Metric] = {
    "dice": DICE,
    "dice:skip_empty": DiceSkippingEmpty(),
    "global_dice": FBeta(1, "global Dice"),
    "iou": MeanIoU(),
    "fbeta": FBeta(0.5),
    "iou_thresholds": IoUThresholds(),
    "object_ap": ObjectAP(),
    "object_f2": ObjectF2(),
    "mask_ap": MaskAP(),
    "mask_ap:all": MaskAP(most=None),
    "panoptic": Panoptic(),
    "matched_f1": MatchedF1(),
    "volume_dice": VolumeDice(),
    "surface_dice": SurfaceDice(1),
    "hausdorff95": Hausdorff95(),
    "uw_madison": UwMadison(),
    "vesuvius_surface": VesuviusSurface(),
}
_TRIAL = Areas(overlap=np.array([0, 0, 0, 1]), predicted=np.array([0, 2, 0, 2]), true=np.array([0, 0, 2, 2]))


def metric_named(name: str) -> Metric:
    """One of `METRICS`, or a user's own by its import path."""
    if found := re.fullmatch(r"fbeta:(\d*\.?\d+)", name):
        return FBeta(float(found[1]))
    if found := re.fullmatch(r"mask_ap:(0?\.\d*[1-9]\d*)", name):
        return MaskAP(float(found[1]))
    if found := re.fullmatch(r"surface_dice:(\d*\.?\d+)(?:mm)?", name):
        return SurfaceDice(float(found[1]))
    if is_import_path(name) and ":" not in name:
        metric = call(subclass_of(Metric, name, "metric"), name)
        points_of(metric, _TRIAL)  # A fault in it shows now, and not after an epoch.
        return metric
    if name not in METRICS:
        raise unknown(
            "metric",
            name,
            [
                *METRICS,
                "fbeta:BETA",
                "surface_dice:MILLIMETRES",
                "mask_ap:IOU (between 0 and 1)",
                "or your own as module.Class",
            ],
        )
    return METRICS[name]


def points_of(metric: Metric, areas: Areas) -> np.ndarray:
    """`metric.count` as one array, whose last axis holds the points earned and the points possible."""
    overlap, predicted, true = np.broadcast_arrays(*areas)
    counted = metric.count(overlap, predicted, true)
    name = type(metric).__name__
    if not isinstance(counted, tuple) or len(counted) != 2:
        raise CloudsegError(f"{name}.count must return two values: the points earned, and the points possible.")
    points = np.stack([np.broadcast_to(np.asarray(each, float), overlap.shape) for each in counted], axis=-1)
    if not np.isfinite(points).all():
        raise CloudsegError(f"{name}.count gave NaN or infinity. It must handle empty masks, whose areas are 0.")
    return points


def object_points(metric: Metric, matches: Matches) -> np.ndarray:
    """The points earned and possible for one image and class, under a metric that counts objects.

    A block has its tallies in their place, which `blocks.py` adds up.
    """
    counts = np.array(np.count_nonzero(matches.areas)), np.array(len(matches.true_areas))
    if matches.of_block and not metric.ranks_at:
        return np.append(metric.matched_objects(matches), counts) * float(matches.is_scored)
    if not matches.is_scored:
        return np.zeros(2)
    return np.asarray(points_of(metric, Areas(metric.matched_objects(matches), *counts)).mean(axis=0))


def ranked_objects(metric: Metric, matches: Sequence[Matches]) -> list[ranking.Ranked]:
    """What a metric that ranks objects keeps of each of these, beside the points. Other metrics keep nothing."""
    return [ranking.ranked(each, metric.ranks_at, metric.most_ranked) for each in matches] if metric.ranks_at else []


def ranked_together(points: np.ndarray, ranked: Sequence[Sequence[ranking.Ranked]]) -> np.ndarray:
    """Some images' points, (images, classes, 2), once their objects, by image and class, are in one ranking."""
    points = points.copy()
    for label, tables in enumerate(zip(*ranked)):
        points[:, label, 0] = ranking.points_by_image(tables, points[:, label, 1])
    return points


def absent_classes(true: np.ndarray) -> np.ndarray:
    """For each class, whether others have true pixels in some images and it has none. `true` is (images, classes)."""
    return np.asarray(~true.any(axis=0) & true.any())


def without_absent(metric: Metric, points: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Some images' points, less those that a class earns for being empty where no image has it. That shows no skill."""
    rewards_empty = not metric.by_volume and points_of(metric, _TRIAL)[0, 0] > 0
    return np.where(absent_classes(true)[:, None], 0, points) if rewards_empty else points


def partial_note(absent: Sequence[str], noun: str) -> str:
    return f"The score is partial: no {noun} that is scored has {some(absent, 10)}, so it says nothing of that."


def score_of(metric: Metric, points: np.ndarray) -> float:
    """The score of some images, from their points: (images, classes, 2)."""
    return float(metric.score(points.sum(axis=0)))


def influences(metric: Metric, points: np.ndarray) -> np.ndarray:
    """For each image or group, the slope of the score as its weight changes. Their spread gives the score's error."""
    total, step = points.sum(axis=0), 1e-3
    return np.asarray((metric.score(total + step * points) - metric.score(total - step * points)) / (2 * step))


def scores_or_nan(metric: Metric, totals: np.ndarray) -> np.ndarray:
    """`metric.score`, for showing: NaN where no point was possible, as for the IoU of a class that never occurs."""
    return np.where(totals.any(axis=(-2, -1)), metric.score(totals), np.nan)


def class_scores(metric: Metric, points: np.ndarray) -> list[float]:
    """The score of each class by itself, or NaN if it has none."""
    return scores_or_nan(metric, points.sum(axis=0)[:, None]).tolist()


def show_score(score: float) -> str:
    return "-" if math.isnan(score) else f"{score:.4f}"


def totals_by(groups: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The points of each group of images, (groups, classes, 2), in the order of the groups' numbers."""
    names, members = np.unique(groups, return_inverse=True)
    totals = np.zeros((len(names), *points.shape[1:]))
    np.add.at(totals, members, points)
    return totals
