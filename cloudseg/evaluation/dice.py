"""The competition's metric."""

import numpy as np

from cloudseg.data.catalog import Catalog
from cloudseg.resize import Size, Tier
from cloudseg.threads import parallel_map

HALF = 127
"""A uint8 probability is over 0.5 when it is over this."""


def dice(overlap: np.ndarray | int, total: np.ndarray | int) -> np.ndarray:
    """From the overlap of two masks and the sum of their areas. Two empty masks score 1."""
    return np.where(total == 0, 1.0, 2.0 * overlap / np.maximum(total, 1))


def mask_dice(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each class of two (classes, H, W) stacks of 0/1 masks."""
    counts = np.array([[np.count_nonzero(each) for each in (a & b, a, b)] for a, b in zip(predicted, truth)])
    return dice(counts[:, 0], counts[:, 1] + counts[:, 2])


def ceiling(catalog: Catalog, tier: Tier, scoring_size: Size | None, images: int = 100) -> float:
    """The Dice of true masks taken down to `tier` and back up, on images spread evenly through the catalog."""

    def there_and_back(index: int) -> np.ndarray:
        source = catalog.entries[index].size
        small = catalog.masks(index, tier.size, tier.method)
        back = np.stack([tier.method.restore(mask * 255, source, scoring_size or source) for mask in small])
        return mask_dice(back > HALF, catalog.masks(index, scoring_size))

    chosen = np.unique(np.linspace(0, len(catalog) - 1, images).astype(int))
    return float(np.mean(list(parallel_map(there_and_back, chosen))))
