"""Decoding by a watershed from the objects' cores."""

import itertools
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from cloudseg.geometry.numbered import Numbered
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.families import likeliest
from cloudseg.scoring.object_family import Candidate, Finder, ObjectFamily
from cloudseg.tasks.instances.decoding import GROWN_OVER, confidences_of, grow


def candidates_from(seeds: Sequence[float], thresholds: Sequence[float], **cut: Sequence[float]) -> list[Candidate]:
    ((name, values),) = cut.items()
    return [
        {"threshold": threshold, "seed": seed, name: value}
        for seed, threshold, value in itertools.product(seeds, thresholds, values)
    ]


class Watershed(ObjectFamily):
    """An object grows from each core that is over `seed`. It is cut at `threshold`, and kept if large."""

    name = "instances"
    cut = "min_pixels"
    candidates = candidates_from((0.5, 0.65, 0.35, 0.8), (0.5, 0.4, 0.6, 0.3, 0.7), min_pixels=(0, 8, 16, 32, 64))

    def finder(self, evidence: Evidence) -> Finder:
        *maps, cores = evidence.allowed_maps
        winners = likeliest(maps, np.ones(len(maps))) if len(maps) > 1 else 0
        own = cache(lambda label: maps[label] * (winners == label))

        @lru_cache(len(maps))
        def grown(label: int, seed: float) -> np.ndarray:
            return grow(cores, int(seed * 255), own(label) > GROWN_OVER)

        def find(label: int, candidate: Candidate) -> Numbered:
            labels = grown(label, candidate["seed"]) * (own(label) > int(candidate["threshold"] * 255))
            return self.judged(labels, maps[label])

        return find

    def judged(self, labels: np.ndarray, probabilities: np.ndarray) -> Numbered:
        return Numbered.by_mean(labels, probabilities)

    def worth(self, found: Numbered) -> np.ndarray:
        return found.areas


class SureWatershed(Watershed):
    """With `rule.confidence`, an object is kept if it is sure enough. Its size is a part of that."""

    name = "instances+confidence"
    cut = "min_confidence"
    candidates = candidates_from(
        (0.7, 0.55, 0.85, 0.4), (0.5, 0.4, 0.6), min_confidence=(0.65, 0, 0.5, 0.58, 0.7, 0.75, 0.8, 0.84, 0.88)
    )

    def judged(self, labels: np.ndarray, probabilities: np.ndarray) -> Numbered:
        return Numbered(labels, confidences_of(labels, probabilities))

    def worth(self, found: Numbered) -> np.ndarray:
        return found.confidences


class SolidWatershed(SureWatershed):
    """For volumes. Each candidate takes passes over all the voxels, so there are fewer."""

    name = "solid_instances"
    candidates = candidates_from((0.7, 0.5, 0.85), (0.5, 0.4, 0.6), min_confidence=(0.65, 0, 0.58, 0.72, 0.8))


FAMILIES = {each.name: each for each in (Watershed, SureWatershed, SolidWatershed)}
