"""The FittedEnsemble: a blend whose members and weights are chosen on out-of-fold predictions."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property

import numpy as np

from cloudseg.blending.blend import Member
from cloudseg.blending.ensemble import Ensemble
from cloudseg.blending.weights import WeightedScores, Weights, fit_weights, products
from cloudseg.data.formats.overlays import fitted
from cloudseg.geometry.resize import as_rows, in_rows
from cloudseg.runs.run import Run
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Truth
from cloudseg.scoring.metrics import DICE
from cloudseg.scoring.scores import Scores, cross_fitting_parts
from cloudseg.system.progress import progress
from cloudseg.system.threads import bounded_map, few_cores

_LONGER_SIDE = 96
"""The longer side of the maps that weights are fitted on. More pixels would only repeat their neighbours."""


class FittedEnsemble(Ensemble):
    """Its `runs` are those of the candidates that got a weight. Its scores pay for that choice, as for the rule."""

    def __init__(self, candidates: Sequence[Run], for_presence: Sequence[Run] = ()) -> None:
        self.pool = pool = Ensemble(candidates, for_presence)
        """All the candidates. Scores are counted on its rows, with its first run's kind of rule."""
        self.has_own_presence = bool(for_presence)
        self.parts = cross_fitting_parts(pool.lead.catalog.take(pool.rows), pool.lead.folds[pool.rows])
        sums = self._products_by_part()
        total = sum(sums.values(), np.zeros(()))
        self.part_weights = {part: self._fit(total - own) for part, own in sorted(sums.items())}
        """For each part, the weights that were fitted without it."""
        self.final_weights = self._fit(total)
        chosen = [run for run, weight in zip(pool.models, self.final_weights) for _ in range(weight)]
        super().__init__(chosen, for_presence)
        self.folds = pool.folds  # The chosen runs may share more, on which no weights were fitted.

    @cached_property
    def is_scored(self) -> bool:
        return False

    @cached_property
    def counts(self) -> ThresholdCounts:
        return self.scores.counts

    def _fit(self, sums: np.ndarray) -> Weights:
        """A `fold=full` run and its folds have the same out-of-fold predictions, so they share their weight equally."""
        weights = np.array(fit_weights(sums))
        scored = [run.path.resolve() for run in self.pool.runs[: len(weights)]]
        alike = np.array([[one == other for other in scored] for one in scored], int)
        sizes = alike.sum(axis=1)
        shared = alike @ weights * np.lcm.reduce(sizes) // sizes
        return tuple((shared // np.gcd.reduce(shared)).tolist())

    def _by_fold(self) -> Iterator[int]:
        """The places of the held-out images, fold by fold, so that few files are open at a time."""
        return iter(np.argsort(self.pool.lead.folds[self.pool.rows], kind="stable").tolist())

    def _products_by_part(self) -> dict[int, np.ndarray]:
        pool = self.pool
        catalog = pool.lead.catalog
        candidates = [number for number, (mask_weight, _) in enumerate(pool.weights) if mask_weight]

        def of_image(place: int) -> tuple[int, np.ndarray]:
            row = pool.rows[place]
            entry = catalog.entries[row]
            size = entry.size_near(min(fitted(entry.size, _LONGER_SIDE), entry.size))
            rows = slice(None, None, math.prod(size) // _LONGER_SIDE**2 // 8 * 2 + 1)  # A sample of a volume's.

            def sample(planes: np.ndarray) -> np.ndarray:
                return planes[: len(catalog.classes)].reshape(-1, *in_rows(size))[:, rows].copy()

            maps = [sample(pool.prediction(number, row, size).maps) for number in candidates]
            masks, counted, *_ = Truth.of(catalog, row, size, DICE)
            truth = Truth(sample(masks), None if counted is None else as_rows(counted)[rows])
            return int(self.parts[place]), products(np.stack(maps), truth)

        sums: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(()))
        by_image = bounded_map(of_image, self._by_fold(), catalog.most_pixels, few_cores())
        for part, each in progress(by_image, len(pool.rows), "Weighing"):
            sums[part] = sums[part] + each
        return sums

    @cached_property
    def scores(self) -> Scores:
        pool = self.pool
        lead = pool.lead
        counts = self._counts_under({*self.part_weights.values(), self.final_weights})
        by_part = {part: counts[weights] for part, weights in self.part_weights.items()}
        held_out = ThresholdCounts.join([each[self.parts == part] for part, each in by_part.items()])
        plain = lead.scores(pool.folds, held_out[np.argsort(held_out.rows)])
        shared = {field.name: getattr(plain, field.name) for field in fields(plain)}
        return WeightedScores(**shared, under_part_weights=by_part, under_final_weights=counts[self.final_weights])

    def _counts_under(self, choices: set[Weights]) -> dict[Weights, ThresholdCounts]:
        """Every held-out image's counts under each choice of weights. An image's predictions are read once for all."""
        pool = self.pool
        metric = pool.lead.metric
        family = pool.lead.folder.family
        members = {weights: self._members(weights) for weights in choices}
        needed = {number for each in members.values() for number in each}

        def count(place: int) -> list[ThresholdCounts]:
            row = pool.rows[place]
            source = pool.lead.catalog.entries[row].size
            size = pool.blend.scoring_size or source
            predictions = {number: pool.prediction(number, row, size) for number in needed}
            truth = pool.truth(row)
            blends = (
                replace(pool.blend, members=list(each.values())).evidence([predictions[at] for at in each], source)
                for each in members.values()
            )
            return [ThresholdCounts.of(row, evidence, truth, metric, family) for evidence in blends]

        counts = bounded_map(count, self._by_fold(), pool.lead.catalog.most_pixels, few_cores())
        by_image = progress(counts, len(pool.rows), "Scoring")
        joined = (ThresholdCounts.join(list(each)) for each in zip(*by_image))
        return {weights: each[np.argsort(each.rows)] for weights, each in zip(members, joined)}

    def _members(self, weights: Weights) -> dict[int, Member]:
        """The members that have a part in the blend under these weights, by their place in the pool."""
        found = {}
        for number, member in enumerate(self.pool.blend.members):
            weight = weights[number] if number < len(weights) else 0  # Runs that only decide presence come last.
            presence = member.presence_weight if self.has_own_presence else weight
            if weight or presence:
                found[number] = replace(member, mask_weight=weight, presence_weight=presence)
        return found
