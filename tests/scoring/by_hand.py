"""Each metric, the slow and plain way, from boolean masks (images, classes, H, W) or from sets of pixels."""

import contextlib
import io
from fractions import Fraction

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import ndimage, optimize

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


def parts_of(mask):
    return sets_in(ndimage.label(mask)[0])


def panoptic(predicted, true):
    qualities = []
    for label in range(true.shape[1]):
        images = [(parts_of(a[label]), parts_of(b[label])) for a, b in zip(predicted, true)]
        ious = [len(a & b) / len(a | b) for ours, theirs in images for a in ours for b in theirs]
        hits = [iou for iou in ious if iou > 0.5]
        false, missed = (sum(len(image[side]) for image in images) - len(hits) for side in (0, 1))
        if hits or false or missed:
            qualities.append(sum(hits) / (len(hits) + false / 2 + missed / 2))
    return np.mean(qualities or 1)


def matched_f1(predicted, true):
    """One image's score, from two lists of sets of pixels."""
    if not (predicted and true):
        return float(not (predicted or true))
    dice = np.array([[2 * len(a & b) / (len(a) + len(b)) for b in true] for a in predicted])
    return dice[optimize.linear_sum_assignment(-dice)].sum() / max(dice.shape)


def coco_ap(truth, results, threshold=None):
    """pycocotools' own score, for the content of a COCO file and a list of results."""
    if not results:
        return 0
    with contextlib.redirect_stdout(io.StringIO()):
        true = COCO()
        true.dataset = {"info": {}, **truth}
        true.createIndex()
        judge = COCOeval(true, true.loadRes([dict(each) for each in results]), "segm")
        if threshold:
            judge.params.iouThrs = np.array([threshold])
        judge.evaluate()
        judge.accumulate()
        judge.summarize()
    return judge.stats[0]


def coco_object(image, label, mask, **more):
    runs = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    runs["counts"] = runs["counts"].decode()
    return {"image_id": image, "category_id": label, "segmentation": runs, "area": int(mask.sum()), "iscrowd": 0} | more


def coco_file(objects, images, classes, size):
    return {
        "images": [{"id": at, "file_name": f"{at}.png", "height": size[0], "width": size[1]} for at in range(images)],
        "categories": [{"id": label, "name": f"class {label}"} for label in range(classes)],
        "annotations": [each | {"id": number} for number, each in enumerate(objects, 1)],
    }


def mask_ap(predicted, true, maps):
    """An object's confidence is its mean probability."""

    def objects(masks):
        for image, label in np.ndindex(masks.shape[:2]):
            numbers, count = ndimage.label(masks[image, label])
            for part in (numbers == number for number in range(1, count + 1)):
                yield coco_object(image, label, part, score=round(maps[image][label][part].mean() / 255, 6))

    return coco_ap(coco_file(objects(true), *true.shape[:2], true.shape[2:]), list(objects(predicted)))


def by_hand(name, predicted, true, maps):
    return mask_ap(predicted, true, maps) if BY_HAND[name] is mask_ap else BY_HAND[name](predicted, true)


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
    "mask_ap": mask_ap,
    "mask_ap:all": mask_ap,  # These images have too few objects for the two to differ.
    "panoptic": panoptic,
    "matched_f1": lambda ours, true: np.mean([matched_f1(*map(parts_of, pair)) for pair in pairs(ours, true)]),
}
