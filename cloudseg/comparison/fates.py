"""What became of each object in one image: matched, missed, false, split or merged."""

from operator import itemgetter
from typing import Any

import numpy as np

from cloudseg.data.cases.catalog import Catalog
from cloudseg.geometry.numbered import Numbered
from cloudseg.geometry.resize import Size
from cloudseg.scoring.matching import Matches
from cloudseg.scoring.rule import Decision

FATES = ("matched", "missed", "false", "split", "merged")
MATCHED, MISSED, FALSE, SPLIT, MERGED = range(len(FATES))


def fates_of(matches: Matches) -> tuple[np.ndarray, np.ndarray]:
    """Those of the true objects, and of the predicted ones by their numbers, as positions in `FATES`.

    A true object is split if it holds most of two predicted ones. Two are merged if one predicted object holds most of
    each. A pair with an IoU over 0.5 is matched, whatever else lies there.
    """
    true, predicted = np.full(len(matches.true_areas), MISSED), np.full(len(matches.areas), FALSE)
    for fate, wholes, part_areas in (
        (SPLIT, matches.true, matches.areas[matches.predicted]),
        (MERGED, matches.predicted, matches.true_areas[matches.true]),
    ):
        is_part = 2 * matches.shared > part_areas
        pairs = is_part & (np.bincount(wholes, is_part)[wholes] > 1)
        true[matches.true[pairs]] = predicted[matches.predicted[pairs]] = fate
    pairs = matches.over_a_half
    true[matches.true[pairs]] = predicted[matches.predicted[pairs]] = MATCHED
    return true, predicted


def drawn_objects(catalog: Catalog, row: int, decision: Decision, size: Size) -> dict[str, list[Any]] | None:
    """The true and the predicted objects at `size`, each as its class, its fate and its runs.

    It is None if objects are not counted, or if the picture does not show whole ones.
    """
    if not catalog.target.keeps_objects or catalog.kind.is_large:
        return None
    shape = decision.evidence.maps.shape[1:]
    grid = np.ix_(*(((np.arange(to) + 0.5) * whole / to).astype(int) for whole, to in zip(shape, size)))

    def listed(label: int, objects: Numbered, fates: np.ndarray) -> list[Any]:
        encoded = objects.mapped(itemgetter(grid)).encoded("rows")
        return [[label, FATES[fates[at]], np.diff(edges, prepend=0).tolist()] for at, edges in encoded.items()]

    truth, predicted, true_objects, found = [], [], catalog.objects(row, shape), decision.objects()
    for label in catalog.target.foreground:
        true, own = true_objects[label], found[label]
        if len(true.areas) or len(own.confidences) > 1:
            true_fates, predicted_fates = fates_of(Matches.of(own, true))
            upper, lower = np.zeros((2, *shape), np.int32)  # Where two overlap, each layer has one of them.
            upper.flat[true.pixels], lower.flat[true.pixels[::-1]] = true.owners + 1, true.owners[::-1] + 1
            drawn = Numbered(upper, np.ones(len(true.areas) + 1), lower * (lower != upper))
            truth += listed(label, drawn, np.append(0, true_fates))
            predicted += listed(label, own, predicted_fates)
    return {"truth": truth, "predicted": predicted}
