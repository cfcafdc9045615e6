"""Decoding by the likeliest class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.families import RuleFamily, likeliest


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
        winners = likeliest([maps[label] for label in rivals], weights[rivals])
        if evidence.allowed is not None:
            winners[evidence.allowed == 0] = -1
        masks = np.zeros(maps.shape, bool)
        for place, label in enumerate(rivals):
            np.equal(winners, place, out=masks[label])
        return masks

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"shares": self.shares}
