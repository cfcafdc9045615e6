"""Rule families. A family is one way in which probabilities become masks, with the settings that a rule may choose."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

import cv2
import numpy as np

from cloudseg.geometry.objects import Objects, components, filled, grow, without_small
from cloudseg.geometry.tiles import WHOLE, bands_of
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.marks import Marks
from cloudseg.scoring.matching import Matches
from cloudseg.scoring.metrics import Areas, Metric

# Thresholds lie in the order of preference among equal scores: nearest to 0.5 first.
THRESHOLDS = np.array(sorted(np.arange(15, 81, 5) / 100, key=lambda value: round(abs(value - 0.5), 2)))
LEVELS = (THRESHOLDS * 255).astype(int)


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

    name: ClassVar[str]
    """What a stored rule calls it, under the key "task"."""
    candidates: ClassVar[list[dict[str, float]]]
    """The settings that a class can be given. The first is the plain choice, and earlier ones win a tie."""
    by_class = True
    """Whether each class has a choice and a gate of its own. If not, one candidate holds for all."""
    plain_name: ClassVar[str] = "plain 0.5"
    """What tables call its masks where no rule is fitted."""

    @abstractmethod
    def masks(self, evidence: Evidence, choices: Sequence[int]) -> np.ndarray:
        """(classes, H, W) booleans, with each class under the candidate at its position in `choices`."""

    def objects(self, evidence: Evidence, choices: Sequence[int]) -> list[np.ndarray]:
        """For each class, an (H, W) image of its objects' numbers."""
        return [self.objects_in(mask) for mask in self.masks(evidence, choices)]

    def objects_in(self, mask: np.ndarray) -> np.ndarray:
        return components(mask)

    def candidate_counts(self, evidence: Evidence, truth: Truth, metric: Metric, count: int) -> CandidateCounts:
        """The result of each of the first `count` candidates."""
        areas = []
        matches = [list[Matches]() for _ in truth.objects or ()]
        for choice in range(count):
            masks = self.masks(evidence, [choice] * len(truth.masks))
            areas.append(truth.areas(masks))
            for own, mask, objects, plane in zip(matches, masks, truth.objects or (), evidence.maps):
                own.append(Matches.of(self.objects_in(mask), objects, plane if metric.ranks_at else None))
        overlaps, predicted, _ = np.transpose(areas, (1, 2, 0))
        return CandidateCounts(overlaps, predicted, matches)

    @property
    def without_rule(self) -> "RuleFamily":
        """The family whose first candidate makes masks when no rule is fitted."""
        return self

    def plain(self, evidence: Evidence, truth: Truth, metric: Metric) -> Marks:
        """The areas and the metric's points for each class, under the first candidate and no other rule."""
        evidence = evidence._replace(allowed=truth.counted)
        overlaps, predicted, matches, points = self.without_rule.candidate_counts(evidence, truth, metric, 1)
        areas = Areas(
            overlaps[:, 0], predicted[:, 0], np.array([np.count_nonzero(mask[truth.core]) for mask in truth.masks])
        )
        if points is not None:
            return Marks(areas, points[:, 0])
        return Marks.from_counts(areas, [own[0] for own in matches], metric)

    def to_dict(self) -> dict[str, Any]:
        return {"task": self.name}


class Multilabel(RuleFamily):
    """Each class is a mask of its own, cut at a threshold."""

    name = "multilabel"
    candidates: ClassVar = [{"threshold": threshold} for threshold in THRESHOLDS.tolist()]

    def masks(self, evidence: Evidence, choices: Sequence[int]) -> np.ndarray:
        levels = self.levels(evidence)[np.arange(len(choices)), list(choices)]
        return np.asarray(evidence.allowed_maps > levels.astype(np.uint8)[:, None, None])

    def levels(self, evidence: Evidence) -> np.ndarray:
        """(classes, candidates): the uint8 probability that a pixel must be over."""
        return np.tile(LEVELS, (len(evidence.maps), 1))

    def candidate_counts(self, evidence: Evidence, truth: Truth, metric: Metric, count: int) -> CandidateCounts:
        if truth.objects or count == 1 or truth.core != WHOLE:
            return super().candidate_counts(evidence, truth, metric, count)
        maps = evidence.allowed_maps  # Two histograms give every threshold's areas.
        levels = self.levels(evidence)
        overlaps = list(map(_areas_over, levels, maps, truth.masks))
        return CandidateCounts(np.array(overlaps), np.array(list(map(_areas_over, levels, maps))), [])

    def to_dict(self) -> dict[str, Any]:
        return {}


class Relative(Multilabel):
    """Each class is cut at a threshold that is a share of the class's presence score in that image.

    A pixel's probability is that of the class being present, times that of the pixel being in it if so. The gate
    judges the first factor, so the shape should come from the second. A doubtful mask then keeps its full size.
    """

    name = "relative"
    candidates: ClassVar = [{"relative_threshold": threshold} for threshold in THRESHOLDS.tolist()]

    def levels(self, evidence: Evidence) -> np.ndarray:
        return np.asarray(evidence.presence[:, None] * THRESHOLDS * 255, int)

    @property
    def without_rule(self) -> RuleFamily:
        return MULTILABEL

    def to_dict(self) -> dict[str, Any]:
        return {"task": self.name}


class Parts(RuleFamily):
    """Each class is cut at a threshold. Its holes may be filled, and parts under `min_part` of the largest dropped."""

    name = "parts"
    _SHARES = (0.0, 0.03, 0.15, 0.4, 1.0)
    candidates: ClassVar = [
        {"threshold": threshold, "fill_holes": fill, "min_part": share}
        for threshold, fill, share in itertools.product((0.5, 0.4, 0.6, 0.3, 0.7), (0, 1), _SHARES)
    ]

    @property
    def without_rule(self) -> RuleFamily:
        return MULTILABEL

    def _mask(self, evidence: Evidence, label: int, candidate: dict[str, float]) -> np.ndarray:
        mask = evidence.allowed_maps[label] > int(candidate["threshold"] * 255)
        mask = filled(mask) if candidate["fill_holes"] else mask
        return mask if evidence.allowed is None else mask & (evidence.allowed > 0)

    def masks(self, evidence: Evidence, choices: Sequence[int]) -> np.ndarray:
        chosen = enumerate(self.candidates[choice] for choice in choices)
        return np.stack([without_small(self._mask(evidence, label, each), each["min_part"]) for label, each in chosen])

    def candidate_counts(self, evidence: Evidence, truth: Truth, metric: Metric, count: int) -> CandidateCounts:
        if truth.objects:
            return super().candidate_counts(evidence, truth, metric, count)
        overlaps, predicted = np.zeros((2, len(truth.masks), len(self.candidates)), np.int64)
        for label, first in itertools.product(range(len(truth.masks)), range(0, count, len(self._SHARES))):
            mask = self._mask(evidence, label, self.candidates[first])
            numbers = components(mask)[mask]
            areas, inside = np.bincount(numbers), np.bincount(numbers, truth.masks[label][mask])
            for choice, share in enumerate(self._SHARES, first):
                kept = areas >= share * areas.max(initial=0)
                overlaps[label, choice], predicted[label, choice] = inside[kept].sum(), areas[kept].sum()
        return CandidateCounts(overlaps[:, :count], predicted[:, :count], [])


class OneObject(Multilabel):
    """Each class's whole mask is one object, however many parts it has, as a copied region is with its source."""

    name = "one_object"

    def objects_in(self, mask: np.ndarray) -> np.ndarray:
        return mask.astype(np.int32)

    def to_dict(self) -> dict[str, Any]:
        return {"task": self.name}


class Multiclass(RuleFamily):
    """Each pixel takes the class whose probability, over its share of all pixels to the power `balance`, is highest.

    A balance of 0 is the usual argmax. More favours rare classes, as a metric that averages over classes does.
    """

    name = "multiclass"
    candidates: ClassVar = [{"balance": balance} for balance in (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)]
    by_class = False
    plain_name = "argmax"

    def __init__(self, shares: Sequence[float]) -> None:
        self.shares = list(shares)

    def masks(self, evidence: Evidence, choices: Sequence[int]) -> np.ndarray:
        shares = np.maximum(self.shares, 1e-4, dtype=np.float32)
        weights = shares ** -np.float32(self.candidates[choices[0]]["balance"])
        masks = _winners(evidence.maps * weights[:, None, None])
        return masks if evidence.allowed is None else masks & (evidence.allowed > 0)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"shares": self.shares}


class Instances(RuleFamily):
    """A watershed grows an object from each core that is over `seed`. It is cut at `threshold`, and kept if large."""

    name = "instances"
    _SEEDS = (0.5, 0.65, 0.35, 0.8)
    _THRESHOLDS = (0.5, 0.4, 0.6, 0.3, 0.7)
    _LEAST_PIXELS = (0, 8, 16, 32, 64)
    candidates: ClassVar = [
        {"threshold": threshold, "seed": seed, "min_pixels": pixels}
        for seed, threshold, pixels in itertools.product(_SEEDS, _THRESHOLDS, _LEAST_PIXELS)
    ]

    def _labels(self, evidence: Evidence, label: int, candidates: Sequence[dict[str, float]]) -> Iterator[np.ndarray]:
        """One class's objects under each candidate, before small ones are dropped. Candidates share their work."""
        *maps, cores = evidence.allowed_maps
        plane = maps[label] if len(maps) == 1 else maps[label] * _winners(np.stack(maps))[label]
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
                found = Matches.of(labels, objects, evidence.maps[label] if metric.ranks_at else None)
                sizes = np.bincount(labels.ravel())
                own = labels[truth.core]
                counted = sizes if truth.core == WHOLE else np.bincount(own.ravel(), minlength=len(sizes))
                inside = np.bincount(own[mask[truth.core] > 0], minlength=len(sizes))
                for choice, least in zip(range(first, count), self._LEAST_PIXELS):
                    kept = np.flatnonzero(sizes[1:] >= least) + 1
                    overlaps[label, choice], predicted[label, choice] = inside[kept].sum(), counted[kept].sum()
                    matches[label].append(found.at_least(least))
        return CandidateCounts(overlaps, predicted, matches if truth.objects else [])


MULTILABEL = Multilabel()
_NO_OBJECTS = Objects.of([])


def _winners(scores: np.ndarray) -> np.ndarray:
    """(classes, H, W) booleans: which class scores highest at each pixel. The first wins a tie."""
    masks = np.asarray(scores == scores.max(axis=0))
    taken = masks[0].copy()
    for mask in masks[1:]:
        mask &= ~taken
        taken |= mask
    return masks


def histogram(plane: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """How many pixels of a uint8 plane have each of the 256 values, within `mask` if there is one."""
    # calcHist counts in float32, which is exact only up to 2 ** 24.
    parts = [
        cv2.calcHist([plane[rows]], [0], None if mask is None else mask[rows], [256], [0, 256])
        for rows in bands_of(plane.shape)
    ]
    return np.sum(parts, axis=0, dtype=np.int64).ravel()


def _areas_over(levels: np.ndarray, plane: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    # Many masks are empty and many maps are low throughout, and either is far quicker to see than to count.
    if (mask is not None and not cv2.hasNonZero(mask)) or plane.max() <= levels.min():
        return np.zeros(len(levels), np.int64)
    return histogram(plane, mask)[::-1].cumsum()[::-1][levels + 1]
