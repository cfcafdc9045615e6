"""Drawing the small pictures that a run folder keeps, so that its report needs no data."""

from collections.abc import Sequence
from functools import cache, reduce

import numpy as np

from cloudseg.blending.ensemble import Ensemble
from cloudseg.data.formats.images import encode_image
from cloudseg.data.formats.overlays import Colour, as_rgb, fitted, overlay
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import in_rows, middle_slice
from cloudseg.geometry.tiles import bands_of, cropped, window_at
from cloudseg.runs.records import Examples, Picture
from cloudseg.scoring.metrics import DICE, points_of
from cloudseg.system.notebook import data_uri
from cloudseg.system.threads import bounded_map, few_cores

SIDE = 420
"""The pixels along the longer side of a picture."""
_EACH = 3
_PATCH = 3  # The patch is this many times smaller than the image, each way.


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

    @cache  # With few images, the best and the worst are the same.
    def example(place: int) -> Picture:
        row = int(scores.counts.rows[place])
        masks = scores.part_rules[scores.parts[place]].masks(ensemble.out_of_fold(row))
        kind = store.catalog.kind
        image = kind.picture(store.catalog, row, store.read(row).image)
        predicted, true = (kind.pictured(store.catalog, row, each) for each in (masks, ensemble.truth(row).masks))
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
        true, predicted = (cropped(each, truth.core) for each in (truth.masks, predicted))
        true, predicted = (each.reshape(len(each), *in_rows(each.shape[1:])) for each in (true, predicted))
        numbers = np.arange(1, len(true) + 1, dtype=np.int32)  # 0 is for a pixel without a class.
        counts = np.zeros((len(true) + 1) ** 2, np.int64)
        for rows in bands_of(true.shape[1:]):
            pairs = np.einsum("c,chw", numbers * (len(true) + 1), true[:, rows])
            counts += np.bincount(
                (pairs + np.einsum("c,chw", numbers, predicted[:, rows])).ravel(), minlength=len(counts)
            )
        return counts.reshape(len(true) + 1, -1)[1:, 1:]

    return reduce(np.add, bounded_map(of_image, range(len(scores.folds)), scores.catalog.most_pixels, few_cores()))


def _patch(store: Store) -> Picture:
    """The stored pixels at the middle of one mask. The place depends on the labels alone, so arms share it."""
    catalog = store.catalog
    row = int(catalog.presence.sum(axis=1).argmax())
    inside = np.argwhere(catalog.masks(row, (_PATCH,) * store.axes).any(axis=0))
    cell = inside[len(inside) // 2] if len(inside) else (_PATCH // 2,) * store.axes
    first = np.multiply(cell, store.sizes[row]) // _PATCH
    window = window_at(first.tolist(), tuple(max(length // _PATCH, 1) for length in store.sizes[row]))
    pixels = as_rgb(middle_slice(store.read(row, window).image))
    return Picture(store.ids[row], data_uri(encode_image(pixels, "png"), "png"))
