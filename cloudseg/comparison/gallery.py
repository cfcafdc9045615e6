"""The gallery of a report: scored images with their true and predicted masks, small enough for a page to hold."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cloudseg.blending.ensemble import Ensemble
from cloudseg.comparison.errors import KINDS, Errors
from cloudseg.comparison.fates import drawn_objects
from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.formats.images import encode_image
from cloudseg.data.formats.overlays import as_rgb, fitted
from cloudseg.geometry import rle
from cloudseg.geometry.resize import METHODS, Size
from cloudseg.scoring.metrics import Metric, scores_or_nan
from cloudseg.scoring.rule import Decision
from cloudseg.system.notebook import data_uri
from cloudseg.system.threads import bounded_map, few_cores

MOST_CARDS = 300
_FEWEST_CARDS = 24
_PIXELS = 25 * 10**7
"""Fewer images are shown where their masks would have more pixels than this, since each is made at its full size."""
_SIDES = {24: 896, 100: 448, MOST_CARDS: 288}
"""A picture's longer side, by the most pictures that have it."""
SHARP = min(_SIDES)
"""So many of a page's first pictures are sharp enough to be enlarged."""
_WORST_SHARE, _BEST_SHARE = 0.4, 0.1
Card = dict[str, Any]
"""One image, as the page's script takes it."""
Pixels = Callable[[int, Size], np.ndarray | None]
"""Gives the picture for a row of a catalog, if it is to be had. It need be no sharper than that size."""


def card_size(size: Size, cards: int) -> Size:
    return min(size, fitted(size, next(side for most, side in _SIDES.items() if most >= min(cards, MOST_CARDS))))


def as_runs(masks: np.ndarray, size: Size) -> list[list[int]]:
    """Each of some masks at `size`, as the lengths of its gaps and runs by turns, along the rows."""

    def runs(mask: np.ndarray) -> list[int]:
        return list(np.diff(rle.encode(METHODS["nearest"].shrink(mask, size) > 0, "rows"), prepend=0).tolist())

    return [runs(mask) if mask.any() else [] for mask in masks]


def new_card(catalog: Catalog, row: int, predicted: list[list[int]], size: Size, pixels: np.ndarray | None) -> Card:
    """A card without its scores. `predicted` comes from `as_runs`."""

    def runs(masks: np.ndarray, names: Sequence[str] = ()) -> list[list[int]]:
        return as_runs(catalog.kind.pictured(catalog, row, masks, names), size)

    drawn = catalog.entries[row].size_near(size)
    picture = None if pixels is None else METHODS["area"].shrink(np.ascontiguousarray(as_rgb(pixels)), size)
    return {
        "id": catalog.ids[row],
        "size": size,
        "image": None if picture is None else data_uri(encode_image(picture, "jpeg", 75), "jpeg"),
        "truth": runs(catalog.masks(row, drawn)),
        "predicted": predicted,
        "ignored": runs(catalog.ignored(row, drawn)[None], [""])[0] if catalog.entries[row].ignored else [],
    }


def with_scores(card: Card, metric: Metric, points: np.ndarray, kinds: Sequence[str | None]) -> Card:
    """`points` are the image's own, (classes, 2), and `kinds` has the kind of each class's error."""

    def rounded(score: float) -> float | None:
        return None if math.isnan(score) else round(float(score), 4)

    by_class = list(map(rounded, scores_or_nan(metric, points[:, None])))
    return card | {"score": rounded(float(scores_or_nan(metric, points))), "scores": by_class, "kinds": list(kinds)}


def sign_of(metric: Metric) -> int:
    """-1 for a distance as it is published, where lower is better. Otherwise 1."""
    return -1 if metric.lower_is_better else 1


def how_many(catalog: Catalog) -> int:
    pixels = np.mean([math.prod(entry.size) for entry in catalog.entries]) * len(catalog.classes)
    return int(np.clip(_PIXELS / pixels, 1 if catalog.kind.is_large else _FEWEST_CARDS, MOST_CARDS))


def worth_showing(scores: np.ndarray, has_masks: np.ndarray, count: int) -> list[int]:
    """The positions of the worst images, of the best, and of an even spread of the rest.

    Images in which nothing is true or predicted come last, since they show nothing.
    """
    ranked = np.argsort(scores, kind="stable")
    telling, clean = ranked[has_masks[ranked]], ranked[~has_masks[ranked]]
    worst, best = round(_WORST_SHARE * count), round(_BEST_SHARE * count)
    if len(telling) <= count:
        return [*telling.tolist(), *clean.tolist()][:count]
    between = np.linspace(worst, len(telling) - best - 1, count - worst - best).astype(int)
    return list(telling[np.r_[:worst, between, len(telling) - best : len(telling)]].tolist())


def held_out_cards(errors: Errors, pixels: Pixels | None, places: Sequence[int] | None = None) -> list[Card]:
    """The cards of a run's held-out images: those at `places` among them, or else those worth showing."""
    scores, catalog = errors.scores, errors.run.catalog
    ensemble = Ensemble([errors.run])
    if places is None:
        drawn = np.array(catalog.classes) != BACKGROUND
        has_masks = (scores.areas.true + scores.areas.predicted)[:, drawn].any(axis=1)
        places = worth_showing(scores.metric.score(scores.points), has_masks, how_many(scores.catalog))
    count, first = len(places), set(places[:SHARP])

    def card(place: int) -> Card:
        row = int(scores.counts.rows[place])
        decision = Decision(scores.part_rules[scores.parts[place]], ensemble.out_of_fold(row))
        masks = catalog.kind.pictured(catalog, row, decision.masks())
        size = card_size(catalog.kind.picture_size(catalog, row), SHARP if place in first else count)
        kinds = [KINDS[kind] if lost else None for kind, lost in zip(errors.kinds[place], errors.lost[place])]
        found = new_card(catalog, row, as_runs(masks, size), size, pixels(row, size) if pixels else None)
        found["objects"] = drawn_objects(catalog, row, decision, size)
        return with_scores(found, scores.metric, scores.points[place], kinds)

    return list(bounded_map(card, places, catalog.most_pixels, few_cores()))


def gallery_of(
    catalog: Catalog, metric: Metric, cards: Sequence[Card], total: int, is_ranked: bool = False
) -> dict[str, Any]:
    """All that the page's script takes. `total` is how many images were scored. Ranked cards keep their order."""
    return {
        "classes": catalog.classes,
        "colours": catalog.colours,
        "ground": catalog.classes.index(BACKGROUND) if BACKGROUND in catalog.classes else -1,
        "metric": metric.name,
        "sign": sign_of(metric),
        "noun": catalog.noun,
        "total": total,
        "ranked": is_ranked,
        "cards": cards,
    }
