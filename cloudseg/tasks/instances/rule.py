"""Decoding by a watershed from the objects' cores."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from cloudseg.geometry.objects import Objects
from cloudseg.geometry.tiles import WHOLE
from cloudseg.scoring.base import Metric
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.families import CandidateCounts, RuleFamily, likeliest
from cloudseg.scoring.matching import Matches
from cloudseg.tasks.instances.cores import grow

_NO_OBJECTS = Objects.of([])


class Watershed(RuleFamily):
    """A watershed grows an object from each core that is over `seed`. It is cut at `threshold`, and kept if large."""

    name = "instances"
    _SEEDS = (0.5, 0.65, 0.35, 0.8)
    _THRESHOLDS = (0.5, 0.4, 0.6, 0.3, 0.7)
    _LEAST_PIXELS = (0, 8, 16, 32, 64)
    context = 128
    candidates = tuple(
        {"threshold": threshold, "seed": seed, "min_pixels": pixels}
        for seed, threshold, pixels in itertools.product(_SEEDS, _THRESHOLDS, _LEAST_PIXELS)
    )

    def _labels(self, evidence: Evidence, label: int, candidates: Sequence[dict[str, float]]) -> Iterator[np.ndarray]:
        """One class's objects under each candidate, before small ones are dropped. Candidates share their work."""
        *maps, cores = evidence.allowed_maps
        plane = maps[label] if len(maps) == 1 else maps[label] * (likeliest(maps, np.ones(len(maps))) == label)
        grown = cache(lambda seed: grow(cores, int(seed * 255), plane > int(min(self._THRESHOLDS) * 255)))
        return (grown(each["seed"]) * (plane > int(each["threshold"] * 255)) for each in candidates)

    def objects(self, evidence: Evidence, choices: Sequence[int]) -> list[np.ndarray]:
        found = []
        for label, choice in enumerate(choices):
            (labels,) = self._labels(evidence, label, [self.candidates[choice]])
            found.append(labels * (np.bincount(labels.ravel()) >= self.candidates[choice]["min_pixels"])[labels])
        return found

    def masks(self, evidence: Evidence, choices: Sequence[int]) -> np.ndarray:
        return np.stack(self.objects(evidence, choices)) > 0

    def candidate_counts(self, evidence: Evidence, truth: Truth, metric: Metric, count: int) -> CandidateCounts:
        overlaps, predicted = np.zeros((2, len(truth.masks), count), np.int64)
        matches = [list[Matches]() for _ in truth.masks]
        step = len(self._LEAST_PIXELS)
        for label, mask in enumerate(truth.masks):
            for first, labels in zip(
                range(0, count, step), self._labels(evidence, label, self.candidates[:count:step])
            ):
                objects = truth.objects[label] if truth.objects else _NO_OBJECTS
                found = Matches.of(
                    labels, objects, self.written_confidences(evidence, label, labels) if metric.ranks_at else None
                )
                sizes = np.bincount(labels.ravel())
                own = labels[truth.core]
                counted = sizes if truth.core == WHOLE else np.bincount(own.ravel(), minlength=len(sizes))
                inside = np.bincount(own[mask[truth.core] > 0], minlength=len(sizes))
                for choice, least in zip(range(first, count), self._LEAST_PIXELS):
                    kept = np.flatnonzero(sizes[1:] >= least) + 1
                    overlaps[label, choice], predicted[label, choice] = inside[kept].sum(), counted[kept].sum()
                    matches[label].append(found.at_least(least))
        return CandidateCounts(overlaps, predicted, matches if truth.objects else [])
