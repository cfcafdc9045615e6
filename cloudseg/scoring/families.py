"""Rule families. A family is one way in which probabilities become masks, with the settings that a rule may choose."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import cv2
import numpy as np

from cloudseg.geometry.numbered import Numbered
from cloudseg.geometry.objects import components
from cloudseg.geometry.resize import as_rows
from cloudseg.geometry.tiles import bands_of
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.matching import Matches
from cloudseg.scoring.metrics import Areas, Metric
from cloudseg.scoring.scorer import CaseScore
from cloudseg.scoring.steps import Step


class CandidateCounts(NamedTuple):
    """What some candidates give for one image. Each array starts with the axes (classes, candidates)."""

    overlaps: np.ndarray
    predicted: np.ndarray
    matches: list[list[Matches]]
    """By class and candidate, if the metric counts objects. Otherwise it is empty."""
    points: np.ndarray | None = None
    """If the metric is by volume: its points under each candidate, and then for no mask."""


class RuleFamily(ABC):
    """The base class of rule families."""

    name: str
    """What a stored rule calls it, under the key "task"."""
    candidates: Sequence[dict[str, float]]
    """The settings that a class can be given. The first is the plain choice, and earlier ones win a tie."""
    steps: Sequence[Step] = ()
    by_class = True
    """Whether each class has a choice and a gate of its own. If not, one candidate holds for all."""
    plain_name: ClassVar[str] = "plain 0.5"
    """What tables call its masks where no rule is fitted."""
    plain_words: ClassVar[str] = "a threshold of 0.5"
    """The same for a sentence."""
    only_thresholds = False
    """Whether `levels` alone decide its masks, so that a histogram of each map can count them."""
    context: ClassVar[int] = 0
    """How many pixels around an object decide where it ends. It is 0 if objects are connected parts."""

    def levels(self, evidence: Evidence) -> np.ndarray:
        """If it has thresholds: the uint8 probability that a pixel must be over, as (classes, candidates)."""
        raise NotImplementedError

    @abstractmethod
    def masks(self, evidence: Evidence, choices: Sequence[int]) -> np.ndarray:
        """(classes, *size) booleans, with each class under the candidate at its position in `choices`."""

    def objects(self, evidence: Evidence, choices: Sequence[int]) -> list[Numbered]:
        """Each class's objects. Unless a task knows better, they are connected parts, as sure as their pixels."""
        return list(map(self.objects_in, self.masks(evidence, choices), evidence.maps))

    def objects_in(self, mask: np.ndarray, probabilities: np.ndarray) -> Numbered:
        return Numbered.by_mean(self.joined(components(mask)), probabilities)

    def joined(self, parts: np.ndarray) -> np.ndarray:
        """The numbers of a class's objects, from those of its connected parts."""
        for step in self.steps:
            parts = step.numbered(parts)
        return parts

    def candidate_counts(self, evidence: Evidence, truth: Truth, metric: Metric, count: int) -> CandidateCounts:
        """The result of each of the first `count` candidates."""
        areas = []
        matches = [list[Matches]() for _ in truth.objects or ()]
        for choice in range(count):
            masks = self.masks(evidence, [choice] * len(truth.masks))
            areas.append(truth.areas(masks))
            for label, true in enumerate(truth.objects or ()):
                found = self.objects_in(masks[label], evidence.maps[label]) if masks[label].any() else None
                matches[label].append(Matches.of(found, true) if found else Matches.none(true))
        overlaps, predicted, _ = np.transpose(areas, (1, 2, 0))
        return CandidateCounts(overlaps, predicted, matches)

    @property
    def without_rule(self) -> "RuleFamily":
        """The family whose first candidate makes masks when no rule is fitted."""
        return self

    def plain(self, evidence: Evidence, truth: Truth, metric: Metric) -> CaseScore:
        """The areas and the metric's points for each class, under the first candidate and no other rule."""
        evidence = evidence._replace(allowed=truth.counted)
        overlaps, predicted, matches, points = self.without_rule.candidate_counts(evidence, truth, metric, 1)
        areas = Areas(
            overlaps[:, 0], predicted[:, 0], np.array([np.count_nonzero(mask[truth.core]) for mask in truth.masks])
        )
        if points is not None:
            return CaseScore(areas, points[:, 0])
        return CaseScore.from_counts(areas, [own[0] for own in matches], metric)

    def to_dict(self) -> dict[str, Any]:
        return {"task": self.name}


def likeliest(maps: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """For each pixel, which of some uint8 maps is highest once they are weighted. The first wins a tie.

    A map has only 256 scores. So all are ranked beforehand, and a pixel's highest rank tells its map.
    """
    scores = np.arange(256, dtype=np.float32) * weights[:, None]
    owners = np.arange(len(maps), dtype=np.int16).repeat(256)
    order = np.lexsort((-owners, scores.ravel()))
    ranks = np.argsort(order).astype(np.uint16 if len(maps) <= 256 else np.int32).reshape(-1, 256)
    highest = np.zeros(as_rows(maps[0]).shape, ranks.dtype)
    for plane, own in zip(maps, ranks):
        np.maximum(highest, cv2.LUT(as_rows(plane), own), out=highest)
    return owners[order].take(highest).reshape(maps[0].shape)


def histogram(plane: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """How many pixels of a uint8 plane have each of the 256 values, within `mask` if there is one."""
    plane, mask = as_rows(plane), None if mask is None else as_rows(mask)
    # calcHist counts in float32, which is exact only up to 2 ** 24.
    parts = [
        cv2.calcHist([plane[rows]], [0], None if mask is None else mask[rows], [256], [0, 256])
        for rows in bands_of(plane.shape)
    ]
    return np.sum(parts, axis=0, dtype=np.int64).ravel()
