"""The base class of rule families that find single objects, and then drop the doubtful ones."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import ClassVar

import numpy as np

from cloudseg.geometry.numbered import Numbered
from cloudseg.geometry.solids import Mask3D
from cloudseg.scoring.base import Metric
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.families import CandidateCounts, RuleFamily
from cloudseg.scoring.matching import Matches
from cloudseg.scoring.solid_counts import solid_counts

Candidate = dict[str, float]
Finder = Callable[[int, Candidate], Numbered]
"""Gives the objects of the class at a position, under a candidate, before any is dropped."""


class ObjectFamily(RuleFamily):
    """Candidates that differ only in their `cut` follow each other, so objects are found once for all of those."""

    cut: ClassVar[str]
    """The setting that an object's `worth` has to reach."""
    context = 128

    @abstractmethod
    def finder(self, evidence: Evidence) -> Finder:
        """It is asked for many classes and candidates, which may share work."""

    def worth(self, found: Numbered) -> np.ndarray:
        """By number. An object is never worth more than one that lies over it."""
        return found.confidences

    def kept(self, find: Finder, label: int, candidate: Candidate) -> Numbered:
        found = find(label, candidate)
        return found.only(self.worth(found) >= candidate[self.cut])

    def objects(self, evidence: Evidence, choices: Sequence[int]) -> list[Numbered]:
        find = self.finder(evidence)
        return [self.kept(find, label, self.candidates[choice]) for label, choice in enumerate(choices)]

    def masks(self, evidence: Evidence, choices: Sequence[int]) -> np.ndarray:
        return np.stack([each.labels > 0 for each in self.objects(evidence, choices)])

    def candidate_counts(self, evidence: Evidence, truth: Truth, metric: Metric, count: int) -> CandidateCounts:
        find, core = self.finder(evidence), truth.core
        if metric.by_volume and (true := truth.masks_3d):
            tried = (
                [Mask3D.of(self.kept(find, label, candidate).labels, each.grid) for label, each in enumerate(true)]
                for candidate in self.candidates[:count]
            )
            return solid_counts(tried, truth, metric)
        missed = list(map(Matches.none, truth.objects or ()))
        areas = [list[tuple[int, int]]() for _ in truth.masks]
        matches = [list[Matches]() for _ in truth.objects or ()]
        for shared, own in groupby(self.candidates[:count], lambda each: each | {self.cut: 0.0}):
            cuts = [each[self.cut] for each in own]
            for label, mask in enumerate(truth.masks):
                found = find(label, shared)
                # Most of many classes have no object, and most cuts drop the same ones.
                kept = self.worth(found) >= np.array(cuts)[:, None]
                _, distinct, same = np.unique(kept.sum(axis=1), return_index=True, return_inverse=True)
                kept = kept[distinct]
                is_empty = len(found.confidences) == 1
                own_areas = [(0, 0)] * len(kept) if is_empty else _areas(found.labels[core], mask[core], kept)
                areas[label] += [own_areas[at] for at in same]
                if truth.objects:
                    whole = missed[label] if is_empty else Matches.of(found, truth.objects[label])
                    own_matches = [whole.only(each) for each in kept]
                    matches[label] += [own_matches[at] for at in same]
        overlaps, predicted = np.transpose(areas, (2, 0, 1))
        return CandidateCounts(overlaps, predicted, matches)


def _areas(labels: np.ndarray, true: np.ndarray, kept: np.ndarray) -> list[tuple[int, int]]:
    """For each row of `kept`: how many true pixels the kept objects cover, and how many pixels in all."""
    inside = labels > 0
    numbers, count = labels[inside], kept.shape[1]
    pixels = (np.bincount(each, minlength=count) for each in (numbers[true[inside] > 0], numbers))
    return list(zip(*(kept @ each for each in pixels)))
