"""Scoring held-out images during training. Each is counted once, however many ranks share them."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch.nn import functional as F

from cloudseg.config import Config
from cloudseg.data.stores.base import Store, pack_bits, planes_for
from cloudseg.evaluation.dice import HALF, dice, mask_dice
from cloudseg.evaluation.predictions import Prediction
from cloudseg.loading.device import Unpacker
from cloudseg.threads import few_cores, parallel_map
from cloudseg.training.predict import Predictor
from cloudseg.training.ranks import Ranks

Keeper = Callable[[int, bytes], None]

_ROUND = 64
"""Images for each rank between two hand-overs to the leader."""
_TRUTH_BYTES = 1 << 29
"""The most that the true masks may take on a GPU. A fold of the competition's takes 200 MB."""
_MASK_PIXELS = 1 << 21
"""The most in one image's masks, since a whole batch of them is restored at once."""


class Validation:
    """The competition's Dice at a threshold of 0.5."""

    def __init__(self, config: Config, store: Store, rows: np.ndarray, ranks: Ranks, device: torch.device) -> None:
        self.config, self.count, self.ranks, self.device = config, len(rows), ranks, device
        self.rows = rows[ranks.rank :: ranks.size].tolist()
        self.store = store.subset(self.rows)

    def between_epochs(self, predictor: Predictor) -> float:
        """A GPU scores its own predictions where it can, since the CPU can take over half an epoch to do it."""
        if self.device.type == "cuda" and self._suits_the_device():
            return self.ranks.total(self.total_on_device(predictor)) / self.count
        return self.on_host(predictor)

    def on_host(self, predictor: Predictor, keep: Keeper | None = None) -> float:
        """The leader's `keep` gets every encoded prediction."""
        config, catalog = self.config, self.store.catalog

        def score(item: tuple[int, Prediction]) -> tuple[int, float, bytes]:
            index, prediction = item
            source = catalog.entries[index].size
            restored = prediction.restore(config.tier.method, source, config.data.scoring_size or source)
            found = mask_dice(restored.maps > HALF, catalog.masks(index, config.data.scoring_size)).mean()
            smaller = min(prediction, restored, key=lambda each: each.black.size)
            return self.rows[index], float(found), smaller.to_bytes() if keep else b""

        results = parallel_map(score, enumerate(predictor.over(self.store, config.trainer.resident)), few_cores())
        total = 0.0
        for _ in range(0, self.count, _ROUND * self.ranks.size):
            part = list(islice(results, _ROUND))
            total += sum(found for _, found, _ in part)
            if keep:
                for row, _, record in (result for each in self.ranks.gather(part) for result in each):
                    keep(row, record)
        return self.ranks.total(total) / self.count

    def _suits_the_device(self) -> bool:
        sources = {entry.size for entry in self.store.catalog.entries}
        if len(sources) != 1 or self.config.tiles.mode != "none":
            return False
        pixels, classes = math.prod(self.config.data.scoring_size or sources.pop()), len(self.store.classes)
        return classes * pixels <= _MASK_PIXELS and len(self.rows) * planes_for(classes) * pixels <= _TRUTH_BYTES

    def total_on_device(self, predictor: Predictor) -> float:
        """The sum of this rank's scores. It interpolates in floats, so it may differ from OpenCV by a few pixels."""
        unpack, done, counts = Unpacker(len(self.store.classes), self.device), 0, []
        for maps, _ in predictor.batches(self.store, self.config.trainer.resident):
            true, done = unpack(self._truth[done : done + len(maps)]).bool(), done + len(maps)
            grid = self._way_back.expand(len(maps), -1, -1, -1)
            predicted = F.grid_sample(maps.float(), grid, padding_mode="border", align_corners=True) >= HALF + 0.5
            counts.append(torch.stack([each.sum((2, 3)) for each in (predicted & true, predicted, true)]))
        overlaps, predicted_areas, true_areas = torch.cat(counts, dim=1).cpu().numpy()
        return float(dice(overlaps, predicted_areas + true_areas).mean(axis=1).sum())

    @cached_property
    def _truth(self) -> torch.Tensor:
        catalog, size = self.store.catalog, self.config.data.scoring_size
        bits = (torch.from_numpy(pack_bits(catalog.masks(index, size))) for index in range(len(catalog)))
        return torch.stack([each.to(self.device) for each in bits])

    @cached_property
    def _way_back(self) -> torch.Tensor:
        """The downsample method's own geometry, found by having it restore each pixel's coordinates."""
        source, method = self.store.catalog.entries[0].size, self.config.tier.method
        ramps = np.meshgrid(*(np.linspace(-1, 1, length, dtype=np.float32) for length in self.store.size[::-1]))
        places = [method.restore(ramp, source, self.config.data.scoring_size or source) for ramp in ramps]
        return torch.from_numpy(np.dstack(places)).to(self.device)
