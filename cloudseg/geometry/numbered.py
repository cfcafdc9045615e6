"""Predicted objects: an image of their numbers, each one's confidence, and what lies hidden where two overlap."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cloudseg.geometry import rle

DIGITS = 6
"""Of a confidence that is written."""


class Numbered(NamedTuple):
    """One class's objects in one case. They need not be connected, and a number may be unused."""

    labels: np.ndarray
    """Each pixel's object, and 0 for the background. Where two overlap, it is the surer."""
    confidences: np.ndarray
    """By number."""
    under: np.ndarray | None = None
    """If any overlap: the other object there, and 0 elsewhere."""

    @staticmethod
    def by_mean(labels: np.ndarray, probabilities: np.ndarray) -> "Numbered":
        """Each object's confidence is its mean in a uint8 map."""
        inside = labels > 0
        numbers = labels[inside]
        sums = np.bincount(numbers, probabilities[inside], minlength=1)
        return Numbered(labels, sums / np.maximum(np.bincount(numbers, minlength=1), 1) / 255)

    @staticmethod
    def none(size: Sequence[int]) -> "Numbered":
        return Numbered(np.zeros(size, np.int32), np.zeros(1))

    @property
    def written_confidences(self) -> np.ndarray:
        """As a file has them, so that what is written ranks as what was scored."""
        return self.confidences.round(DIGITS)

    @property
    def layers(self) -> list[np.ndarray]:
        return [self.labels] if self.under is None else [self.labels, self.under]

    @property
    def areas(self) -> np.ndarray:
        """By number."""
        return np.asarray(sum(np.bincount(each[each > 0], minlength=len(self.confidences)) for each in self.layers))

    def encoded(self, order: str) -> dict[int, np.ndarray]:
        """Each object's edges, by its number."""
        found = rle.encode_labels(self.labels, order)
        for number, edges in () if self.under is None else rle.encode_labels(self.under, order).items():
            found[number] = rle.union([found.get(number, rle.NO_EDGES), edges])
        return {number: edges for number, edges in found.items() if number}

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Numbered":
        """With each layer cropped or turned, say."""
        return Numbered(change(self.labels), self.confidences, None if self.under is None else change(self.under))

    def only(self, kept: np.ndarray) -> "Numbered":
        """Without the objects whose number has a false in `kept`. Whatever lies under them must go too."""
        return self if kept[1:].all() else self.mapped((np.arange(len(kept), dtype=np.int32) * kept).take)


def in_one_image(by_class: Sequence[Numbered]) -> np.ndarray:
    """Some classes' objects, numbered from 1 without gaps. Where they overlap, the surer object wins."""
    merged, confidences = by_class[0].labels, by_class[0].confidences
    for labels, own, _ in by_class[1:]:
        if len(own) > 1:
            wins = (labels > 0) & ((merged == 0) | (own[labels] >= confidences[merged]))
            merged, confidences = np.where(wins, labels + len(confidences), merged), np.append(confidences, own)
    used = np.bincount(merged.ravel()) > 0
    used[0] = False
    return np.asarray(used.cumsum(dtype=np.int32)[merged])
