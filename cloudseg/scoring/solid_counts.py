"""What a rule's candidates give for a volume, from their masks as runs."""

from collections.abc import Callable, Iterable

import numpy as np

from cloudseg.geometry.numbered import Numbered
from cloudseg.geometry.solids import Mask3D, shared
from cloudseg.scoring.base import Metric
from cloudseg.scoring.evidence import Truth
from cloudseg.scoring.families import CandidateCounts
from cloudseg.scoring.matching import Matches
from cloudseg.scoring.volume_metrics import VolumeMetric


def solid_counts(
    tried: Iterable[list[Mask3D]],
    truth: Truth,
    metric: Metric,
    numbered: Callable[[int, Mask3D], Numbered] | None = None,
) -> CandidateCounts:
    """From each class's mask under each candidate. `numbered` gives a mask's objects, for a metric that counts them."""
    true = truth.masks_3d
    assert true
    areas, points, matches = list[list[tuple[int, int]]](), list[np.ndarray](), list[list[Matches]]()
    before = None
    for solids in tried:
        is_new = not (before and all(np.array_equal(a.edges, b.edges) for a, b in zip(solids, before)))
        areas.append([(shared(a.edges, b.edges), a.voxels) for a, b in zip(solids, true)] if is_new else areas[-1])
        if isinstance(metric, VolumeMetric):
            points.append(metric.points(solids, true) if is_new else points[-1])
        if numbered and truth.objects:
            found = map(numbered, range(len(solids)), solids)
            matches.append(list(map(Matches.of, found, truth.objects)) if is_new else matches[-1])
        before = solids
    overlaps, predicted = np.transpose(areas, (2, 1, 0))
    if not isinstance(metric, VolumeMetric):
        return CandidateCounts(overlaps, predicted, list(map(list, zip(*matches))))
    nothing = metric.points_of_nothing(true)
    return CandidateCounts(overlaps, predicted, [], np.stack([*points, nothing], axis=1))
