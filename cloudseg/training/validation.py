"""Validation: scoring the held-out fold at a threshold of 0.5. Each image counts once, however many ranks there are."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from cloudseg.blending.blend import Blend, Member
from cloudseg.config.schema import Config
from cloudseg.data.stores.store import Store
from cloudseg.geometry.flips import NO_FLIP
from cloudseg.inference.segmenter import Segmenter
from cloudseg.inference.torch_backend import InferenceOptions, TorchBackend
from cloudseg.models.network import Network
from cloudseg.runtime.ranks import Ranks
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.family_choice import family_for
from cloudseg.scoring.levels import LevelCounts
from cloudseg.scoring.metrics import DICE, metric_named, points_of, score_of
from cloudseg.scoring.predictions import Prediction
from cloudseg.scoring.rule import Rule
from cloudseg.scoring.scorer import CaseScore, areas_of_all, of_entries, overall_score
from cloudseg.system.threads import bounded_map, few_cores
from cloudseg.training.device_counts import DeviceCounter
from cloudseg.training.inputs import Inputs


class HeldOutImage(NamedTuple):
    """What is kept of one held-out image."""

    row: int
    """Its position in the catalog."""
    encoded: bytes
    """Its prediction."""
    counts: ThresholdCounts


PredictionSink = Callable[[HeldOutImage], None]

_ROUND = 64
"""Images for each rank between two hand-overs to the leader."""


class Validator:
    """Scores networks on the `rows` of a store. Its results hold `score`, by the run's metric, and `dice`."""

    def __init__(self, config: Config, inputs: Inputs, store: Store, rows: np.ndarray, ranks: Ranks) -> None:
        self.config = config
        self.hardware = inputs.hardware
        self.ranks = ranks
        self.count = len(rows)
        shares = store.catalog.kind.shares(rows, ranks.size)
        self.rows = shares[ranks.rank].tolist()
        self.gathered = store.catalog.take(np.concatenate(shares).tolist())
        """The entries of all ranks, in the order in which their results are gathered."""
        self.store = store.subset(self.rows)
        self.forward = inputs.forward
        """What predicts with a network. Whoever times that puts a clock round it."""
        self.method = config.tier.method
        self.scoring_size = config.data.scoring_size
        self.metric = metric_named(config.metric)
        self.family = family_for(store.catalog, config.rule, config.metric)
        self.device_counter = DeviceCounter(self.store, config, self.hardware.device)

    def between_epochs(self, network: Network, epoch: int) -> dict[str, float]:
        """The scores after an epoch, without flips. There are none unless `trainer.validate_every` asks."""
        if not self.count or (epoch + 1) % self.config.trainer.validate_every:
            return {}
        segmenter = self.segmenter(network, final=False)
        on_device = self.hardware.device.type == "cuda" and self.device_counter.can_count(self.metric, self.family)
        return self.score_on_device(segmenter) if on_device else self.score_on_host(segmenter)

    def final(self, network: Network, sink: PredictionSink) -> dict[str, float]:
        """The scores of the finished fold. The leader's `sink` gets every prediction."""
        return self.score_on_host(self.segmenter(network, final=True), sink) if self.count else {}

    def segmenter(self, network: Network, final: bool, flips: Sequence[int] = NO_FLIP) -> Segmenter:
        """The network as a model with no rule. Before the end it has only these `flips`, and predictions may be NaN.

        That is allowed since BatchNorm's early statistics can overflow, and recover.
        """
        config = self.config
        self.ranks.copy_leader(network)
        flips, network.scales = (config.predict.views, config.predict.scales) if final else (flips, ())
        backend = TorchBackend(self.forward(network), InferenceOptions(config.trainer, self.hardware, flips, final))
        return Segmenter(
            self.store.classes,
            [self.store.catalog.kind.predictor(backend, config, self.store.target, final and config.rule.skip_black)],
            Blend([Member(self.method, config.rule)], self.scoring_size),
            Rule.plain(len(self.store.classes), self.family),
        )

    def _scores(self, plains: list[CaseScore]) -> dict[str, float]:
        """The scores over all ranks, from this rank's results for each image."""
        case_scores = [each for part in self.ranks.gather(plains) for each in part]
        scores = {}
        if self.ranks.leads:
            areas = areas_of_all(case_scores)
            scores = {
                "score": overall_score(case_scores, self.metric, self.gathered),
                "dice": score_of(DICE, of_entries(DICE, self.gathered, areas, points_of(DICE, areas))),
            }
        return self.ranks.from_leader(scores)

    def _score(self, index: int, prediction: Prediction, blend: Blend | None) -> tuple[CaseScore, HeldOutImage | None]:
        """One image's score. With the run's `blend`, the rule's counts are taken too, while the maps are at hand."""
        catalog, metric, family = self.store.catalog, self.metric, self.family
        source = catalog.entries[index].size
        restored = prediction.restore(self.method, source, self.scoring_size or source)
        truth = Truth.of(catalog, index, self.scoring_size, metric)
        row = self.rows[index]
        if blend and LevelCounts.can_count(family, truth):
            levels = LevelCounts.of(restored, truth)
            plain = levels.plain(metric)
            evidence = blend.evidence([replace(restored, histograms=levels.histograms)], source)
            counts = levels.counts(row, evidence, family, plain)
        else:
            plain = family.plain(
                Evidence(restored.maps, np.ones(len(restored.maps)), zoom=restored.zoom), truth, metric
            )
            if not blend:
                return plain, None
            counts = ThresholdCounts.of(row, blend.evidence([restored], source), truth, metric, family, plain)
        smaller = min(prediction, restored, key=lambda each: (each.maps if each.coarse is None else each.coarse).size)
        return plain, HeldOutImage(row, smaller.to_bytes(), counts)

    def score_on_host(self, segmenter: Segmenter, sink: PredictionSink | None = None) -> dict[str, float]:
        return self._scores(self.case_scores(segmenter, sink))

    def case_scores(self, segmenter: Segmenter, sink: PredictionSink | None = None) -> list[CaseScore]:
        """The result for each of this rank's images."""

        def score(item: tuple[int, tuple[Prediction, ...]]) -> tuple[CaseScore, HeldOutImage | None]:
            index, (prediction,) = item
            return self._score(index, prediction, segmenter.blend if sink else None)

        predictions = enumerate(segmenter.predictions([self.store]))
        results = bounded_map(score, predictions, self.store.catalog.most_pixels, few_cores())
        plains = []
        for _ in range(0, self.count, _ROUND * self.ranks.size):
            part = list(islice(results, _ROUND))
            plains += [each for each, _ in part]
            if sink:
                for _, held_out in (result for each in self.ranks.gather(part) for result in each):
                    assert held_out
                    sink(held_out)
        return plains

    def score_on_device(self, segmenter: Segmenter) -> dict[str, float]:
        return self._scores(
            [CaseScore(each, points_of(self.metric, each)) for each in self.device_counter.areas(segmenter)]
        )
