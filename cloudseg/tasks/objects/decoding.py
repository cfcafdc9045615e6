"""Putting objects together from a network's uint8 maps. An ONNX pack's program has this file, so it imports no other.

After the classes' maps come those of the objects' cores, of where objects overlap, of the IoU that the network expects
for each pixel's outline, and of that outline: how far the pixel's object reaches in eight directions. Pixels that give
about the same octagon are one object, whether they are connected or not.
"""

import cv2
import numpy as np

CORES, OVERLAPS, EXPECTED_IOU, REACH = -11, -10, -9, slice(-8, None)
DIRECTIONS = np.array([(y, x) / np.hypot(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x], np.float32)
"""As (down, right). Read backwards, they are the opposite ones."""
SHORT, LONG = 4, 5.3
"""A map's value v, from 0 to 1, stands for SHORT * (exp(LONG * v) - 1) of the network's pixels: at most 797."""
_LENGTHS = (SHORT * np.expm1(LONG * np.arange(256) / 255)).astype(np.float32)
_INSIDE = 102
"""Pixels take part in the grouping where a class's map is over this, which is 0.4."""
_CORE = 178
_LEAST_SEED = 25
_LEAST_IOU = 0.2
"""A pixel whose outline is less like any object's goes to the nearest object."""

ClassObjects = tuple[np.ndarray, np.ndarray, np.ndarray | None]
"""An image of the objects' numbers, their confidences by number, and any image of those that lie under others."""


def groups_in(maps: np.ndarray, zoom: tuple[float, ...], iou: float) -> np.ndarray:
    """Numbers for the pixels that surely belong together. They are found once, for all the classes.

    Args:
        zoom: the maps' rows, and their columns, for each one that the network saw.
        iou: outlines that overlap by more are of one object. With 0, each connected core is an object.
    """
    if not iou:
        return _connected_parts((maps[CORES] > _CORE) & (maps[:CORES].max(axis=0) > _INSIDE))
    steps = np.clip(zoom, 1, maps.shape[1:]).astype(int)  # Finer maps than the network's would say no more.
    down, across = steps.tolist()
    groups = _by_outline(maps[:, down // 2 :: down, across // 2 :: across], steps / zoom, iou)
    rows, columns = (np.minimum(np.arange(a) // b, c - 1) for a, b, c in zip(maps.shape[1:], steps, groups.shape))
    return np.asarray(groups[rows][:, columns])


def _by_outline(maps: np.ndarray, cell: np.ndarray, iou: float) -> np.ndarray:
    """The surest pixel that is left seeds an object. Each seed looks only within its outline, so the work is linear."""
    inside = (maps[:CORES].max(axis=0) > _INSIDE) & (maps[OVERLAPS] <= 127)  # An overlap has no one outline.
    expected = maps[EXPECTED_IOU] * inside
    edges = _LENGTHS[maps[REACH]]
    places = np.ogrid[: inside.shape[0], : inside.shape[1]]
    for own, (down, right) in zip(edges, DIRECTIONS * cell):
        own += np.float32(down * places[0]) + np.float32(right * places[1])
    seeds = np.flatnonzero((expected == cv2.dilate(expected, np.ones((3, 3)))) & (expected > _LEAST_SEED))
    seeds = seeds[np.argsort(~expected.flat[seeds], kind="stable")]

    groups, best, is_seen = (np.zeros(inside.shape, kind) for kind in (np.int32, np.float32, bool))
    count = 0
    for row, column in zip(*(each.tolist() for each in np.divmod(seeds, inside.shape[1]))):
        if is_seen[row, column]:
            continue
        outline = edges[:, row, column]
        window = _around(-outline[1], outline[6], cell[0]), _around(-outline[3], outline[4], cell[1])
        near = inside[window]
        theirs, weights = edges[:, window[0], window[1]][:, near], expected[window][near].astype(np.float32)
        votes = weights * (_ious(theirs, outline) > iou)
        ious = _ious(theirs, theirs @ votes / max(votes.sum(), 1))  # Their mean is a better outline than the seed's.
        votes, earlier = weights * (ious > iou), best[window][near]
        is_seen[window][near] |= ious > iou
        if 2 * votes[earlier > iou].sum() < votes.sum():  # Else most of it is an object already.
            count += 1
            groups[window][near] = np.where(
                ious > np.maximum(earlier, min(iou, _LEAST_IOU)), count, groups[window][near]
            )
            best[window][near] = np.maximum(ious, earlier)
    return groups


def _around(first: float, last: float, cell: float) -> slice:
    margin = (last - first) / 4 + 2
    return slice(max(0, int((first - margin) / cell)), int((last + margin) / cell) + 1)


def _ious(outlines: np.ndarray, other: np.ndarray) -> np.ndarray:
    """About the IoU of each of (8, n) octagons with another, from how their spans overlap along the four axes."""
    shared, spanned = (each(outlines, other[:, None]) for each in (np.minimum, np.maximum))
    ratios = np.maximum(shared[:4] + shared[:3:-1], 0) / (spanned[:4] + spanned[:3:-1] + 1e-3)
    return np.asarray(np.sqrt(ratios.prod(axis=0)))


def classes_of(maps: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each group, the class that covers most of it. Of two that cover it all, the rarer lies within the other."""
    if len(maps[:CORES]) == 1:
        return np.zeros(groups.max() + 1, int)
    shared = np.array([np.bincount(groups[own > _INSIDE], minlength=groups.max() + 1) for own in maps[:CORES]])
    return np.asarray(np.where(shared >= 0.8 * shared.max(axis=0), shared.sum(axis=1)[:, None], np.inf).argmin(axis=0))


def objects_of(
    maps: np.ndarray, label: int, groups: np.ndarray, is_own: np.ndarray, threshold: float, overlaps: bool
) -> ClassObjects | None:
    """Those of one class, if it has any. The groups that have a true in `is_own` share out its mask."""
    left, top, width, height = cv2.boundingRect((maps[label] > int(threshold * 255)).view(np.uint8))
    box = np.s_[top : top + height, left : left + width]
    near = maps[:, box[0], box[1]]
    mask = near[label] > int(threshold * 255)
    if not overlaps:
        mask &= (near[label] > near[:label].max(axis=0, initial=0)) & (near[label] == near[:CORES].max(axis=0))
    if not mask.any():
        return None
    labels = _grown(groups[box] * (is_own[groups[box]] & mask), mask)
    numbers = labels[mask]
    areas = np.maximum(np.bincount(numbers), 1)
    presence, quality = (np.bincount(numbers, near[at][mask]) / areas / 255 for at in (label, EXPECTED_IOU))
    confidences = presence * quality * (1 - 0.5 / np.sqrt(areas))  # An error of half a pixel costs a small one more.
    shared = mask & (near[OVERLAPS] > 127)
    layers = _in_layers(labels, shared, confidences) if overlaps and shared.any() else [labels]
    whole = np.zeros((len(layers), *groups.shape), np.int32)
    whole[:, box[0], box[1]] = layers
    return whole[0], confidences, whole[1] if len(layers) > 1 else None


def _grown(labels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Each pixel of the mask joins the nearest object in its connected part. A part that has none is an object."""
    parts, known = _connected_parts(mask), labels > 0
    if not known.any():
        return parts
    numbers, homes = labels[known], parts[known]
    otherwise = np.arange(parts.max() + 1, dtype=np.int32) + numbers.max()
    otherwise[homes] = numbers
    blank = (~known).view(np.uint8)
    nearest = cv2.distanceTransformWithLabels(blank, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1] - 1
    return np.asarray(np.where(homes[nearest] == parts, numbers[nearest], otherwise[parts]) * mask)


def _in_layers(labels: np.ndarray, shared: np.ndarray, confidences: np.ndarray) -> list[np.ndarray]:
    """Each patch of `shared` belongs to both of the two objects that border on it most. The surer lies on top."""
    top, under = labels.copy(), np.zeros_like(labels)
    _, patches, boxes, _ = cv2.connectedComponentsWithStats(shared.view(np.uint8), connectivity=4)
    for number, (left, first, width, height, _) in enumerate(boxes[1:].tolist(), 1):
        box = np.s_[max(first - 2, 0) : first + height + 2, max(left - 2, 0) : left + width + 2]
        patch = patches[box] == number
        around = labels[box][cv2.dilate(patch.view(np.uint8), np.ones((5, 5))) > 0]
        owners, counts = np.unique(around[around > 0], return_counts=True)
        if len(owners) > 1:
            pair = owners[np.argsort(-counts, kind="stable")[:2]]
            patch &= np.isin(labels[box], pair)
            under[box][patch], top[box][patch] = pair[np.argsort(confidences[pair], kind="stable")]
    return [top, under]


def _connected_parts(mask: np.ndarray) -> np.ndarray:
    return np.asarray(cv2.connectedComponents(np.ascontiguousarray(mask).view(np.uint8), connectivity=4)[1])
