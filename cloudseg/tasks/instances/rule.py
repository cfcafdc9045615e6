"""Decoding by a watershed from the objects' cores."""

import itertools
from functools import cache, lru_cache

import numpy as np

from cloudseg.geometry.cores import grow
from cloudseg.geometry.numbered import Numbered
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.families import likeliest
from cloudseg.scoring.object_family import Candidate, Finder, ObjectFamily


class Watershed(ObjectFamily):
    """A watershed grows an object from each core that is over `seed`. It is cut at `threshold`, and kept if large."""

    name = "instances"
    cut = "min_pixels"
    _SEEDS = (0.5, 0.65, 0.35, 0.8)
    _THRESHOLDS = (0.5, 0.4, 0.6, 0.3, 0.7)
    _LEAST_PIXELS = (0, 8, 16, 32, 64)
    candidates = tuple(
        {"threshold": threshold, "seed": seed, "min_pixels": pixels}
        for seed, threshold, pixels in itertools.product(_SEEDS, _THRESHOLDS, _LEAST_PIXELS)
    )

    def finder(self, evidence: Evidence) -> Finder:
        *maps, cores = evidence.allowed_maps
        winners = likeliest(maps, np.ones(len(maps))) if len(maps) > 1 else 0
        own = cache(lambda label: maps[label] * (winners == label))

        @lru_cache(len(maps))
        def grown(label: int, seed: float) -> np.ndarray:
            return grow(cores, int(seed * 255), own(label) > int(min(self._THRESHOLDS) * 255))

        def find(label: int, candidate: Candidate) -> Numbered:
            labels = grown(label, candidate["seed"]) * (own(label) > int(candidate["threshold"] * 255))
            return Numbered.by_mean(labels, maps[label])

        return find

    def worth(self, found: Numbered) -> np.ndarray:
        return found.areas
