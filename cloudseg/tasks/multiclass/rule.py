"""Decoding by the likeliest class."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from cloudseg.geometry.resize import as_rows
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.families import RuleFamily


class Argmax(RuleFamily):
    """Each pixel takes the class whose probability, over its share of all pixels to the power `balance`, is highest.

    A balance of 0 is the usual argmax. More favours rare classes, as a metric that averages over classes does.
    """

    name = "multiclass"
    candidates = tuple({"balance": balance} for balance in (0.0, 0.1, 0.2, 0.3, 0.4, 0.5))
    by_class = False
    plain_name = "argmax"
    plain_words = "the likeliest class"

    def __init__(self, shares: Sequence[float]) -> None:
        self.shares = list(shares)

    def masks(self, evidence: Evidence, choices: Sequence[int]) -> np.ndarray:
        shares = np.maximum(self.shares, 1e-4, dtype=np.float32)
        weights = shares ** -np.float32(self.candidates[choices[0]]["balance"])
        maps = evidence.maps
        # Of many classes, most are so unlikely all over an image that they cannot win anywhere.
        peaks = maps.reshape(len(maps), -1).max(axis=1)
        rivals = np.flatnonzero(peaks * weights >= maps.max(axis=0).min() * weights.min())
        winners = _winners([maps[label] for label in rivals], weights[rivals])
        if evidence.allowed is not None:
            winners[evidence.allowed == 0] = -1
        masks = np.zeros(maps.shape, bool)
        for place, label in enumerate(rivals):
            np.equal(winners, place, out=masks[label])
        return masks

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"shares": self.shares}


def _winners(maps: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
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
