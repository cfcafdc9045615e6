"""The Look of predictions: how wide, how sharp and how plentiful their objects are, in the network's own pixels."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cloudseg.scoring.predictions import HALF

_LEAST_SPREADS = (0.3, 0.3, 1.0)
"""A few images understate how far predictions vary."""
_OF_NOTHING = 12.0
"""The distance of a prediction without any object: about three and a half deviations."""


def measures_of(maps: np.ndarray) -> np.ndarray | None:
    """The logarithms of the objects' width, of their edges' blur and of their share, from uint8 (classes, H, W)."""
    masks = maps > HALF
    area = np.count_nonzero(masks)
    if not area:
        return None
    edges = 1 + np.count_nonzero(masks[:, 1:] != masks[:, :-1]) + np.count_nonzero(masks[..., 1:] != masks[..., :-1])
    doubt = np.minimum(maps, 255 - maps)
    return np.log([area / edges, 0.02 + doubt.sum(where=doubt > 12) / 255 / edges, area / masks[0].size])


class Look(NamedTuple):
    """The mean and the deviation of each of `measures_of`, over some images."""

    means: list[float]
    spreads: list[float]

    @staticmethod
    def of(predictions: Iterable[np.ndarray]) -> "Look | None":
        found = [each for each in map(measures_of, predictions) if each is not None]
        return (
            Look(np.mean(found, axis=0).tolist(), np.maximum(np.std(found, axis=0), _LEAST_SPREADS).tolist())
            if found
            else None
        )

    def distance(self, maps: np.ndarray) -> float:
        """How unlike these a prediction is, as a sum of squared deviations."""
        found = measures_of(maps)
        return _OF_NOTHING if found is None else float(np.square((found - self.means) / self.spreads).sum())
