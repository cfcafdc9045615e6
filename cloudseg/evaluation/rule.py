"""The decision rule: for each class a pixel threshold, a presence gate and a minimum area.

Pixels are visited once, to count them at every threshold (a `Tally`). Fitting then needs only those counts.
"""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from cloudseg.evaluation.dice import HALF, dice, mask_dice
from cloudseg.files import check_version, reading, replacing

VERSION = 1

# Thresholds lie in the order of preference among equal scores: nearest to 0.5 first.
THRESHOLDS = np.array(sorted(np.arange(15, 81, 5) / 100, key=lambda value: round(abs(value - 0.5), 2)))
LEVELS = (THRESHOLDS * 255).astype(int)
GATES = np.arange(0, 100, 2) / 100
AREAS = np.array([0, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1])

GATE_SMOOTHING = 2
"""A gate is judged with this many neighbours on each side, so that a lucky spike does not win."""


class Evidence(NamedTuple):
    """What the rule decides from, for one image at the scoring size."""

    maps: np.ndarray
    presence: np.ndarray
    allowed: np.ndarray | None = None
    """(H, W) uint8, 255 where a mask may be and 0 elsewhere."""

    @property
    def allowed_maps(self) -> np.ndarray:
        return self.maps if self.allowed is None else self.maps & self.allowed


def _histogram(plane: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    # calcHist counts in float32, which is exact only up to 2 ** 24.
    rows = max(1, 2**24 // plane.shape[1])
    parts = [
        cv2.calcHist([plane[top : top + rows]], [0], None if mask is None else mask[top : top + rows], [256], [0, 256])
        for top in range(0, len(plane), rows)
    ]
    return np.sum(parts, axis=0, dtype=np.int64).ravel()


def _counts_over_levels(plane: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    return _histogram(plane, mask)[::-1].cumsum()[::-1][LEVELS + 1]


def peak(plane: np.ndarray, share: float) -> float:
    """The mean of the highest `share` of a map's probabilities."""
    count = max(1, round(share * plane.size))
    taken = np.diff(np.minimum(_histogram(plane)[::-1].cumsum(), count), prepend=0)
    return float(taken @ np.arange(255, -1, -1) / count / 255)


@dataclass(frozen=True)
class Tally:
    """Counts for each image: all that is needed to score any rule on it."""

    rows: np.ndarray
    """(images,) places in the catalog."""
    pixels: np.ndarray
    """(images,)"""
    truth: np.ndarray
    """(images, classes) true areas."""
    areas: np.ndarray
    """(images, classes, thresholds) predicted areas."""
    overlaps: np.ndarray
    """(images, classes, thresholds)"""
    presence: np.ndarray
    """(images, classes) scores for the gate."""
    plain: np.ndarray
    """(images, classes) Dice at a threshold of 0.5, with no rule."""

    @staticmethod
    def of(row: int, evidence: Evidence, truth: np.ndarray) -> "Tally":
        maps = evidence.allowed_maps
        values = (
            row,
            truth[0].size,
            [np.count_nonzero(mask) for mask in truth],
            [_counts_over_levels(plane) for plane in maps],
            [_counts_over_levels(plane, mask) for plane, mask in zip(maps, truth)],
            evidence.presence,
            mask_dice(evidence.maps > HALF, truth),
        )
        return Tally(*(np.array([value]) for value in values))

    @staticmethod
    def join(parts: list["Tally"]) -> "Tally":
        return Tally(*(np.concatenate([getattr(part, item.name) for part in parts]) for item in fields(Tally)))

    def __getitem__(self, chosen: np.ndarray) -> "Tally":
        return Tally(*(array[chosen] for array in vars(self).values()))

    @property
    def empty(self) -> np.ndarray:
        """Dice for predicting nothing."""
        return (self.truth == 0).astype(float)

    @property
    def shares(self) -> np.ndarray:
        return self.areas / self.pixels[:, None, None]

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            np.savez_compressed(file, format_version=VERSION, **vars(self))

    @staticmethod
    def load(path: Path, cure: str) -> "Tally":
        with reading(path, cure), np.load(path) as arrays:
            check_version(path, int(arrays["format_version"]), VERSION)
            return Tally(*(arrays[item.name] for item in fields(Tally)))


@dataclass(frozen=True)
class Rule:
    """For each class: an index into THRESHOLDS, a gate, and a least area as a share of the image."""

    thresholds: np.ndarray
    gates: np.ndarray
    areas: np.ndarray
    at_least_one: bool = False

    def _keeps(self, presence: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """(images, classes): which masks stand?"""
        keep = (presence >= self.gates) & (shares >= self.areas) & (shares > 0)
        if self.at_least_one:
            nearest = np.where(shares > 0, presence - self.gates, -np.inf).argmax(axis=1)
            bare = np.flatnonzero(~keep.any(axis=1))
            keep[bare, nearest[bare]] = True
        return keep

    def masks(self, evidence: Evidence) -> np.ndarray:
        masks = evidence.allowed_maps > LEVELS[self.thresholds].astype(np.uint8)[:, None, None]
        shares = np.array([np.count_nonzero(mask) / mask.size for mask in masks])
        masks[~self._keeps(evidence.presence[None], shares[None])[0]] = False
        return masks

    def score(self, tally: Tally) -> np.ndarray:
        """(images, classes) Dice."""
        chosen = (slice(None), np.arange(len(self.gates)), self.thresholds)
        keep = self._keeps(tally.presence, tally.shares[chosen])
        return np.where(keep, dice(tally.overlaps[chosen], tally.areas[chosen] + tally.truth), tally.empty)

    def describe(self, classes: list[str]) -> dict[str, Any]:
        rows = zip(classes, THRESHOLDS[self.thresholds].tolist(), self.gates.tolist(), self.areas.tolist())
        by_class = {name: {"threshold": level, "gate": gate, "min_area": area} for name, level, gate, area in rows}
        return {"at_least_one": self.at_least_one, "classes": by_class}


def fit(tally: Tally, at_least_one: bool = False) -> Rule:
    """The best rule on the grid. With no images, that is a plain threshold of 0.5."""
    gains = dice(tally.overlaps, tally.areas + tally.truth[..., None]) - tally.empty[..., None]
    gate_bins = np.searchsorted(GATES, tally.presence, "right") - 1
    area_bins = np.searchsorted(AREAS, tally.shares, "right") - 1
    best = []
    for label in range(tally.truth.shape[1]):
        # What keeping each mask gains, binned by the strictest gate and area that it passes...
        grid = np.zeros((len(THRESHOLDS), len(GATES), len(AREAS)))
        np.add.at(grid, (np.arange(len(THRESHOLDS)), gate_bins[:, label, None], area_bins[:, label]), gains[:, label])
        # ...so that summing from the strict end gives every rule's total at once.
        best.append(best_on_grid(grid[:, ::-1, ::-1].cumsum(1).cumsum(2)[:, ::-1, ::-1]))
    thresholds, gates, areas = np.array(best).T
    rule = Rule(thresholds, GATES[gates], AREAS[areas])
    if at_least_one and tally.truth.any(axis=1).all():
        forced = replace(rule, at_least_one=True)
        return forced if forced.score(tally).sum() > rule.score(tally).sum() else rule
    return rule


def best_on_grid(totals: np.ndarray) -> tuple[int, ...]:
    """The best place in a (thresholds, gates, areas) table of scores."""
    padded = np.pad(totals, ((0, 0), (GATE_SMOOTHING, GATE_SMOOTHING), (0, 0)), mode="edge")
    smooth = np.lib.stride_tricks.sliding_window_view(padded, 2 * GATE_SMOOTHING + 1, axis=1).mean(axis=-1)
    first_best = np.argmax(smooth >= smooth.max() - 1e-9)
    return tuple(map(int, np.unravel_index(first_best, smooth.shape)))
