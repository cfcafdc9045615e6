"""A tier's ceiling: the best score that any model could reach at that size."""

import numpy as np

from cloudseg.config.schema import RuleConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.geometry.resize import Size, Tier
from cloudseg.geometry.zoom import zoom_of
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.family_choice import family_for
from cloudseg.scoring.metrics import Metric
from cloudseg.scoring.scorer import CaseScore, overall_score
from cloudseg.system.threads import bounded_map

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

    def there_and_back(index: int) -> CaseScore:
        entry = catalog.entries[index]
        small = catalog.target.task.perfect_maps(catalog, index, tier)
        back = entry.restored(small, tier.method, scoring_size or entry.size)
        evidence = Evidence(back, np.ones(len(back)), zoom=zoom_of(small.shape, back.shape))
        return family.plain(evidence, Truth.of(catalog, index, scoring_size, metric), metric)

    images = min(images, max(1, _VOXELS // max(catalog.most_pixels, 1)))
    chosen = np.unique(np.linspace(0, len(catalog) - 1, images).astype(int))
    case_scores = list(bounded_map(there_and_back, chosen, catalog.most_pixels))
    return overall_score(case_scores, metric, catalog.take(chosen))
