"""Counting a validation's pixels on the GPU, since the CPU can take over half of a GPU's epoch to count them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch.nn import functional as F

from cloudseg.config.schema import Config
from cloudseg.data.stores.records import pack_bits, planes_for
from cloudseg.data.stores.store import Store
from cloudseg.inference.segmenter import Segmenter
from cloudseg.loading.device import Unpacker
from cloudseg.models.network import at_size
from cloudseg.scoring.families import RuleFamily
from cloudseg.scoring.metrics import Areas, Metric
from cloudseg.scoring.predictions import HALF

_TRUTH_BYTES = 1 << 29
"""The most that the true masks may take on a GPU. A thousand images at 350x525 take 200 MB."""
_MASK_PIXELS = 1 << 21
"""The most in one image's masks, since a whole batch of them is restored at once."""


@dataclass
class DeviceCounter:
    """Counts a store's masks at a threshold of 0.5. It interpolates in floats, so OpenCV may differ by a few pixels."""

    store: Store
    config: Config
    device: torch.device

    def can_count(self, metric: Metric, family: RuleFamily) -> bool:
        """Whether thresholds decide the masks, and the images have one size, no tiles, and masks that fit on a GPU."""
        target = self.store.target
        sources = {entry.size for entry in self.store.catalog.entries}
        by_threshold = family.without_rule.only_thresholds and not (metric.by_objects or target.ignores)
        if len(sources) != 1 or self.config.tiles.mode != "none" or not by_threshold:
            return False
        pixels = math.prod(self.config.data.scoring_size or sources.pop())
        classes = len(target.classes)
        return classes * pixels <= _MASK_PIXELS and len(self.store) * planes_for(classes) * pixels <= _TRUTH_BYTES

    def areas(self, segmenter: Segmenter) -> list[Areas]:
        """The areas of each image's predicted and true masks."""
        unpack = Unpacker(len(self.store.classes), self.device)
        counts = []
        done = 0
        for maps in segmenter.on_device(self.store):
            grid = self._way_back.expand(len(maps), -1, -1, -1)
            levels = at_size(maps.float(), self.store.size).round()
            predicted = F.grid_sample(levels, grid, padding_mode="border", align_corners=True) >= HALF + 0.5
            true = unpack(self._truth[done : done + len(maps)]).bool()
            counts.append(torch.stack([each.sum((2, 3)) for each in (predicted & true, predicted, true)], dim=1))
            done += len(maps)
        return [Areas(*image) for image in torch.cat(counts).cpu().numpy()]

    @cached_property
    def _truth(self) -> torch.Tensor:
        catalog = self.store.catalog
        size = self.config.data.scoring_size
        bits = (torch.from_numpy(pack_bits(catalog.masks(index, size))) for index in range(len(catalog)))
        return torch.stack([each.to(self.device) for each in bits])

    @cached_property
    def _way_back(self) -> torch.Tensor:
        """The downsample method's geometry as a grid, found by having it restore each pixel's coordinates."""
        source = self.store.catalog.entries[0].size
        size = self.config.data.scoring_size or source
        ramps = np.meshgrid(*(np.linspace(-1, 1, length, dtype=np.float32) for length in self.store.size[::-1]))
        places = [self.config.tier.method.restore(ramp, source, size) for ramp in ramps]
        return torch.from_numpy(np.dstack(places)).to(self.device)
