"""A tier's ceiling: the best score that any model could reach at that size."""

import math

import numpy as np

from cloudseg.config.schema import RuleConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.geometry.grid import restored
from cloudseg.geometry.resize import Size, Tier
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.family_choice import family_for
from cloudseg.scoring.marks import Marks, points_in
from cloudseg.scoring.metrics import Metric, score_of
from cloudseg.system.threads import sparing_map

_VOXELS = 10**8
"""Volumes and blocks are taken until they have this many."""


def ceiling(
    catalog: Catalog,
    tier: Tier,
    scoring_size: Size | None,
    metric: Metric,
    images: int = 100,
    rule: RuleConfig | None = None,
) -> float:
    """The score of true masks taken down to `tier` and back up, on images spread evenly through the catalog."""
    family = family_for(catalog, rule)

    def there_and_back(index: int) -> Marks:
        source, grid = catalog.entries[index].size, catalog.entries[index].grid
        small = catalog.all_masks(index, tier)[: catalog.target.outputs] * np.uint8(255)
        if grid:
            back = restored(small.reshape(-1, *grid.shape_at(tier)), grid.shape, tier.method)
        else:
            back = np.stack([tier.method.restore(mask, source, scoring_size or source) for mask in small])
        return family.plain(Evidence(back, np.ones(len(back))), Truth.of(catalog, index, scoring_size, metric), metric)

    largest = math.prod(catalog.entries[0].size) if catalog.has_scenes else catalog.most_voxels
    images = min(images, max(1, _VOXELS // max(largest, 1)))
    chosen = np.unique(np.linspace(0, len(catalog) - 1, images).astype(int))
    marks = list(sparing_map(there_and_back, chosen, catalog.most_voxels))
    return score_of(metric, points_in(catalog.take(chosen), marks, metric))
