"""The Loader's back end for `backbone.stored`, which reads features in place of pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from cloudseg.data.stores.store import Store
from cloudseg.features.store import Features
from cloudseg.loading.augment import Draws
from cloudseg.loading.host import Batch, ReadRecord, ahead


@dataclass
class FeatureBackend:
    """Loads batches of (features, masks). Of the drawn parameters, it applies the flips.

    Each data set that is trained on has feature stores of its own, and their items follow one another.
    """

    features: Sequence[Features]
    masks: Sequence[Features]

    def load(self, items: Store, read: ReadRecord, draws: Draws, batches: Sequence[np.ndarray]) -> Iterator[Batch]:
        places = [part.places for part in items.parts]
        features, all_masks = (list(map(Features.at, each, places)) for each in (self.features, self.masks))
        flips = np.zeros(len(draws.seeds), int)
        if draws.warps is not None:
            flips = (draws.warps[:, 1, 1] < 0) + 2 * (draws.warps[:, 0, 0] < 0)
        grid = self.masks[0].maps[0].layout.grid
        assert grid

        def batch(rows: np.ndarray) -> Batch:
            masks = _gather(all_masks, rows, flips[rows]).view(len(rows), *grid, -1).permute(0, 3, 1, 2)
            return _gather(features, rows, flips[rows]), masks.float().contiguous()

        streaming = any(part.device.type == "cuda" and not part.resident for part in self.features)
        return ahead(batch, batches, threads=None) if streaming else map(batch, batches)

    def maps_in(self, inputs: torch.Tensor) -> list[torch.Tensor]:
        """The maps in a batch of features, as views (B, channels, rows, columns). A class token is in none."""
        layouts = [maps.layout for maps in self.features[0].maps]
        views = []
        for layout, part in zip(layouts, inputs.split([layout.values for layout in layouts], dim=1)):
            if layout.grid and layout.positions > 1:
                placed = part.unflatten(1, (-1, layout.channels))[:, -layout.grid[0] * layout.grid[1] :]
                views.append(placed.unflatten(1, layout.grid).permute(0, 3, 1, 2))
        return views


def _gather(parts: Sequence[Features], items: np.ndarray, flips: np.ndarray) -> torch.Tensor:
    """`Features.gather`, for items that are numbered through several stores."""
    if len(parts) == 1:
        return parts[0].gather(items, flips)
    starts = np.cumsum([0, *(len(part.rows) for part in parts)])
    owners = np.searchsorted(starts, items, "right") - 1
    gathered = {
        owner: iter(parts[owner].gather(items[owners == owner] - starts[owner], flips[owners == owner]))
        for owner in np.unique(owners)
    }
    return torch.stack([next(gathered[owner]) for owner in owners])
