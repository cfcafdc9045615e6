"""A tier's ceiling: the best score that any model could reach at that size."""

import numpy as np

from cloudseg.data.catalog import Catalog
from cloudseg.geometry.resize import Size, Tier
from cloudseg.scoring.metrics import Areas, Metric, points_of, score_of
from cloudseg.scoring.predictions import HALF
from cloudseg.system.threads import parallel_map


def ceiling(catalog: Catalog, tier: Tier, scoring_size: Size | None, metric: Metric, images: int = 100) -> float:
    """The score of true masks taken down to `tier` and back up, on images spread evenly through the catalog."""

    def there_and_back(index: int) -> np.ndarray:
        source = catalog.entries[index].size
        small = catalog.masks(index, tier.size, tier.method)
        back = np.stack([tier.method.restore(mask * 255, source, scoring_size or source) for mask in small])
        return points_of(metric, Areas.of(back > HALF, catalog.masks(index, scoring_size)))

    chosen = np.unique(np.linspace(0, len(catalog) - 1, images).astype(int))
    return score_of(metric, np.stack(list(parallel_map(there_and_back, chosen))))
