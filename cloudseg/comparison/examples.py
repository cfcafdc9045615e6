"""Drawing the small pictures that a run folder keeps, so that its report needs no data."""

import base64
from collections.abc import Sequence
from functools import reduce

import numpy as np

from cloudseg.blending.ensemble import Ensemble
from cloudseg.data.formats.images import encode_image
from cloudseg.data.formats.overlays import Colour, as_rgb, fitted, overlay
from cloudseg.data.inspection.planes import image_to_show, masks_to_show
from cloudseg.data.stores.store import Store
from cloudseg.geometry.tiles import bands_of
from cloudseg.runs.records import Examples, Picture
from cloudseg.scoring.metrics import DICE, points_of
from cloudseg.system.threads import few_cores, sparing_map

SIDE = 420
"""The pixels along the longer side of a picture."""
_EACH = 3
_PATCH = 3  # The patch is this many times smaller than the image, each way.


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def drawn_over(image: np.ndarray, masks: np.ndarray, truth: np.ndarray, colours: Sequence[Colour]) -> str:
    """A small picture of an image under its predicted and true masks, as a data URI."""
    return data_uri(
        encode_image(overlay(image, masks, truth, fitted(masks.shape[1:], SIDE), colours), "jpeg", 85), "jpeg"
    )


def best_and_worst(scores: np.ndarray, true_areas: np.ndarray) -> tuple[list[int], list[int]]:
    """The positions of the images to show."""
    ranked = np.argsort(scores, kind="stable")
    with_masks = ranked[true_areas[ranked].any(axis=1)]  # A clean image scores 1 and shows nothing.
    return with_masks[::-1][:_EACH].tolist(), ranked[: 2 * _EACH].tolist()


def draw_examples(ensemble: Ensemble, store: Store) -> Examples:
    """The best and worst out-of-fold predictions, and one patch of the stored pixels."""
    scores = ensemble.scores
    by_image = scores.metric.score(scores.points)
    dice = DICE.score(points_of(DICE, scores.areas))

    def example(place: int) -> Picture:
        row = int(scores.counts.rows[place])
        masks = scores.part_rules[scores.parts[place]].masks(ensemble.out_of_fold(row))
        image = image_to_show(store.catalog, row, store.read(row).image, store.tier)
        predicted, true = (masks_to_show(store.catalog, row, each) for each in (masks, ensemble.truth(row).masks))
        uri = drawn_over(image, predicted, true, store.catalog.colours)
        return Picture(store.ids[row], uri, float(dice[place]), float(by_image[place]))

    best, worst = best_and_worst(by_image, scores.counts.true)
    return Examples(
        best=list(map(example, best)),
        worst=list(map(example, worst)),
        patch=_patch(store),
        confusion=_confusion(ensemble).tolist() if store.target.task.exclusive else None,
    )


def _confusion(ensemble: Ensemble) -> np.ndarray:
    """(true class, predicted class) counts of held-out pixels, under the cross-fitted rule."""
    scores = ensemble.scores

    def of_image(place: int) -> np.ndarray:
        row = int(scores.counts.rows[place])
        predicted = scores.part_rules[scores.parts[place]].masks(ensemble.out_of_fold(row))
        truth = ensemble.truth(row)
        true, predicted = (each[:, truth.core[0], truth.core[1]] for each in (truth.masks, predicted))
        numbers = np.arange(1, len(true) + 1, dtype=np.int32)  # 0 is for a pixel without a class.
        counts = np.zeros((len(true) + 1) ** 2, np.int64)
        for rows in bands_of(true.shape[1:]):
            pairs = np.einsum("c,chw", numbers * (len(true) + 1), true[:, rows])
            counts += np.bincount(
                (pairs + np.einsum("c,chw", numbers, predicted[:, rows])).ravel(), minlength=len(counts)
            )
        return counts.reshape(len(true) + 1, -1)[1:, 1:]

    return reduce(np.add, sparing_map(of_image, range(len(scores.folds)), scores.catalog.most_voxels, few_cores()))


def _patch(store: Store) -> Picture:
    """The stored pixels at the middle of one mask. The place depends on the labels alone, so arms share it."""
    catalog = store.catalog
    row = int(catalog.presence.sum(axis=1).argmax())
    if store.has_volumes:
        planes = as_rgb(image_to_show(catalog, row, store.read(row).image, store.tier))
        return Picture(store.ids[row], data_uri(encode_image(planes, "png"), "png"))
    inside = np.argwhere(catalog.masks(row, (_PATCH, _PATCH)).any(axis=0))
    cell = inside[len(inside) // 2] if len(inside) else (_PATCH // 2, _PATCH // 2)
    first = np.multiply(cell, store.sizes[row]) // _PATCH
    rows, columns = map(slice, first, first + np.maximum(np.array(store.sizes[row]) // _PATCH, 1))
    pixels = as_rgb(store.read(row, (rows, columns)).image)
    return Picture(store.ids[row], data_uri(encode_image(pixels, "png"), "png"))
