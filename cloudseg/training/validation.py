"""Validation: scoring the held-out fold at a threshold of 0.5. Each image counts once, however many ranks there are."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from cloudseg.config.schema import Config
from cloudseg.data.stores.records import pack_bits, planes_for
from cloudseg.data.stores.store import Store
from cloudseg.inference.predictor import InputBatch, Predictor
from cloudseg.inference.segmenter import Segmenter
from cloudseg.inference.torch_backend import TorchBackend
from cloudseg.loading.device import Unpacker
from cloudseg.models.network import Network
from cloudseg.runtime.ranks import Ranks
from cloudseg.scoring.blend import Blend, Member
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.families import MULTILABEL, DefaultScore, family_for
from cloudseg.scoring.metrics import DICE, Areas, metric_named, points_of
from cloudseg.scoring.predictions import HALF, Prediction
from cloudseg.scoring.rule import Rule
from cloudseg.system.threads import few_cores, parallel_map
from cloudseg.training.inputs import PixelInputs


class HeldOut(NamedTuple):
    """What is kept of one held-out image."""

    row: int
    """Its position in the catalog."""
    encoded: bytes
    """Its prediction."""
    counts: ThresholdCounts


PredictionSink = Callable[[HeldOut], None]

_ROUND = 64
"""Images for each rank between two hand-overs to the leader."""
_TRUTH_BYTES = 1 << 29
"""The most that the true masks may take on a GPU. A thousand images at 350x525 take 200 MB."""
_MASK_PIXELS = 1 << 21
"""The most in one image's masks, since a whole batch of them is restored at once."""


class Validation:
    """Scores networks on the `rows` of a store. Its results hold `score`, by the run's metric, and `dice`."""

    def __init__(self, config: Config, inputs: PixelInputs, store: Store, rows: np.ndarray, ranks: Ranks) -> None:
        self.config = config
        self.inputs = inputs
        self.hardware = inputs.hardware
        self.ranks = ranks
        self.count = len(rows)
        self.rows = rows[ranks.rank :: ranks.size].tolist()
        self.store = store.subset(self.rows)
        self.method = config.tier.method
        self.scoring_size = config.data.scoring_size
        self.metric = metric_named(config.metric)
        self.family = family_for(store.catalog, config.rule.relative)

    def between_epochs(self, network: Network, epoch: int) -> dict[str, float]:
        """The scores after an epoch, without flips. There are none unless `trainer.validate_every` asks."""
        if not self.count or (epoch + 1) % self.config.trainer.validate_every:
            return {}
        # The CPU can take over half of a GPU's epoch to score its predictions.
        on_device = self.hardware.device.type == "cuda" and self.suits_the_device()
        backend = self._backend(network, flips=(0,))
        backend.strict = False  # BatchNorm's early statistics can overflow, and recover.
        return self.score_on_device(backend) if on_device else self.score_on_host(backend)

    def final(self, network: Network, sink: PredictionSink) -> dict[str, float]:
        """The scores of the finished fold. The leader's `sink` gets every prediction."""
        return self.score_on_host(self._backend(network, self.config.predict.views), sink) if self.count else {}

    def _backend(self, network: Network, flips: Sequence[int]) -> TorchBackend:
        self.ranks.copy_leader(network)
        return self.inputs.backend(network, flips)

    def _scores(self, plains: list[DefaultScore]) -> dict[str, float]:
        """The scores over all ranks, from this rank's results for each image."""
        classes = len(self.store.classes)
        areas = Areas(*np.reshape([areas for areas, _ in plains], (-1, 3, classes)).swapaxes(0, 1))
        points = np.reshape([points for _, points in plains], (-1, classes, 2))
        kinds = {"score": (self.metric, points), "dice": (DICE, points_of(DICE, areas))}
        return {name: float(metric.score(self.ranks.total(each.sum(axis=0)))) for name, (metric, each) in kinds.items()}

    def score_on_host(self, backend: TorchBackend, sink: PredictionSink | None = None) -> dict[str, float]:
        config = self.config
        catalog = self.store.catalog
        metric = self.metric
        segmenter = Segmenter(
            catalog.classes,
            [Predictor(backend, config.tiles, find_black=bool(sink) and config.rule.skip_black)],
            Blend([Member(self.method, config.rule)], self.scoring_size),
            Rule.plain(len(catalog.classes), self.family),
        )

        def score(item: tuple[int, tuple[Prediction, ...]]) -> tuple[DefaultScore, HeldOut | None]:
            index, (prediction,) = item
            source = catalog.entries[index].size
            restored = prediction.restore(self.method, source, self.scoring_size or source)
            truth = Truth.of(catalog, index, self.scoring_size, metric)
            plain = self.family.plain(Evidence(restored.maps, np.ones(len(restored.maps))), truth, metric)
            if not sink:
                return plain, None
            # The rule's counts are taken now, while the maps and the truth are at hand.
            row = self.rows[index]
            counts = ThresholdCounts.of(
                row, segmenter.blend.evidence([restored], source), truth, metric, self.family, plain
            )
            smaller = min(prediction, restored, key=lambda each: each.black.size)
            return plain, HeldOut(row, smaller.to_bytes(), counts)

        results = parallel_map(score, enumerate(segmenter.predictions([self.store])), few_cores())
        plains = []
        for _ in range(0, self.count, _ROUND * self.ranks.size):
            part = list(islice(results, _ROUND))
            plains += [each for each, _ in part]
            if sink:
                for _, held_out in (result for each in self.ranks.gather(part) for result in each):
                    assert held_out
                    sink(held_out)
        return self._scores(plains)

    def suits_the_device(self) -> bool:
        """Whether the images are of one size, without tiles, and their masks small enough to keep on a GPU."""
        sources = {entry.size for entry in self.store.catalog.entries}
        by_threshold = self.family.without_rule is MULTILABEL and not (
            self.metric.by_objects or self.store.target.ignores
        )
        if len(sources) != 1 or self.config.tiles.mode != "none" or not by_threshold:
            return False
        pixels = math.prod(self.scoring_size or sources.pop())
        classes = len(self.store.classes)
        return classes * pixels <= _MASK_PIXELS and len(self.rows) * planes_for(classes) * pixels <= _TRUTH_BYTES

    def score_on_device(self, backend: TorchBackend) -> dict[str, float]:
        """As `score_on_host`. It interpolates in floats, so it may differ from OpenCV by a few pixels."""
        unpack = Unpacker(len(self.store.classes), self.hardware.device)
        records = parallel_map(self.store.read, range(len(self.store)), few_cores())
        counts = []
        done = 0
        for truth in self._truth.split(backend.batch_size(self.store.size)):
            maps, _ = backend.on_device(InputBatch(list(islice(records, len(truth))), self.store, done))
            done += len(truth)
            grid = self._way_back.expand(len(maps), -1, -1, -1)
            predicted = F.grid_sample(maps.float(), grid, padding_mode="border", align_corners=True) >= HALF + 0.5
            true = unpack(truth).bool()
            counts.append(torch.stack([each.sum((2, 3)) for each in (predicted & true, predicted, true)], dim=1))
        areas = [Areas(*image) for image in torch.cat(counts).cpu().numpy()]
        return self._scores([(each, points_of(self.metric, each)) for each in areas])

    @cached_property
    def _truth(self) -> torch.Tensor:
        catalog = self.store.catalog
        bits = (torch.from_numpy(pack_bits(catalog.masks(index, self.scoring_size))) for index in range(len(catalog)))
        return torch.stack([each.to(self.hardware.device) for each in bits])

    @cached_property
    def _way_back(self) -> torch.Tensor:
        """The downsample method's geometry as a grid, found by having it restore each pixel's coordinates."""
        source = self.store.catalog.entries[0].size
        ramps = np.meshgrid(*(np.linspace(-1, 1, length, dtype=np.float32) for length in self.store.size[::-1]))
        places = [self.method.restore(ramp, source, self.scoring_size or source) for ramp in ramps]
        return torch.from_numpy(np.dstack(places)).to(self.hardware.device)
