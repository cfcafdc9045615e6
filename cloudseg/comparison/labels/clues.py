"""Numbers that say how a label sits on a prediction: how well, how sure the model is, and what would mend the fit."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft

from cloudseg.comparison.labels.thumbnails import SmallLabel, dice

_REACH = 1 / 3
"""Shifts of up to this share of the image's side are tried."""


def _edges(masks: np.ndarray) -> np.ndarray:
    """Where any class begins or ends."""
    slopes = np.gradient(masks, axis=range(1, masks.ndim))
    return np.asarray(np.sqrt(sum(each**2 for each in slopes)).sum(axis=0))


def _cosine(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.vdot(one, other) / np.sqrt(np.vdot(one, one) * np.vdot(other, other) + 1e-6))


def _best_shift(labelled: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, float]:
    """How far (classes, *size) planes lie from the predicted ones, and their correlation once they are moved back."""
    size, axes = labelled.shape[1:], range(1, labelled.ndim)
    reach = [round(_REACH * side) for side in size]
    padded = [fft.next_fast_len(side + most, real=True) for side, most in zip(size, reach)]
    ours, theirs = (each - each.mean(axis=tuple(axes), keepdims=True) for each in (labelled, predicted))
    sums = fft.irfftn((fft.rfftn(ours, padded, axes) * fft.rfftn(theirs, padded, axes).conj()).sum(axis=0), padded)
    near = sums[np.ix_(*(np.arange(-most, most + 1) for most in reach))]
    shift = np.subtract(np.unravel_index(near.argmax(), near.shape), reach) * (near.max() > 1e-3)
    return shift, float(near.max() / np.sqrt(np.vdot(ours, ours) * np.vdot(theirs, theirs) + 1e-6))


class Fit:
    """One label on one image's probabilities, which are (classes, *size)."""

    def __init__(self, label: SmallLabel, probabilities: np.ndarray) -> None:
        used = (label.masks + probabilities).reshape(len(probabilities), -1).max(axis=1) > 0.2
        self.classes = np.flatnonzero(used) if used.any() else np.zeros(1, int)
        self.true = label.masks[self.classes]
        self.likely = probabilities[self.classes] * label.counted
        self.predicted = (self.likely > 0.5).astype(np.float32)

    @cached_property
    def shift(self) -> tuple[np.ndarray, float]:
        return _best_shift(self.true, self.likely)

    @cached_property
    def _lies_on(self) -> np.ndarray:
        """(labelled, predicted): the area of each class's label that the model gives to each class."""
        true, likely = (each.reshape(len(each), -1) for each in (self.true, self.likely))
        return np.asarray(true @ likely.T)

    @property
    def _gains(self) -> np.ndarray:
        """(labelled, predicted): the area that would be gained by giving a class's label the other's name."""
        return np.asarray(self._lies_on - self._lies_on.diagonal()[:, None])

    @property
    def renaming(self) -> tuple[int, int]:
        """The class whose label fits another class best, and that other."""
        labelled, predicted = np.unravel_index(self._gains.argmax(), self._gains.shape)
        return int(self.classes[labelled]), int(self.classes[predicted])

    @property
    def most_missed(self) -> int:
        """The class of which the model finds the most outside the label."""
        return int(self.classes[(self.likely**2 * (1 - self.true)).reshape(len(self.true), -1).sum(axis=1).argmax()])

    def clues(self) -> list[Any]:
        true, likely, predicted = self.true, self.likely, self.predicted
        cells, areas = true[0].size, true.reshape(len(true), -1).sum(axis=1)
        labelled, found, union = areas.sum() + 1, predicted.sum() + 1, np.maximum(true, likely).sum() + 1
        surprise = -true * np.log(likely + 0.004), -(1 - true) * np.log(1.004 - likely)
        doubt = 4 * (likely * (1 - likely)).sum()
        shift, mended = self.shift
        centred = (each - each.mean(axis=tuple(range(1, each.ndim)), keepdims=True) for each in (true, likely))
        correlation = _cosine(*centred)
        edges = _edges(true), _edges(likely)
        edge_shift, edges_mended = _best_shift(edges[0][None], edges[1][None])
        edge_correlation = _cosine(*(each - each.mean() for each in edges))
        renamed = self._gains.max(axis=1)
        return [
            *(dice(true, likely), dice(true, predicted), correlation, edge_correlation, min(map(dice, true, likely))),
            *(labelled / cells, found / cells, np.log(labelled / found)),
            *((likely * predicted).sum() / found, likely.max(), doubt / (likely.sum() + 1), doubt / cells),
            *((true * likely).sum() / labelled, (true * predicted).sum() / found),
            *(surprise[0].sum() / labelled, surprise[1].sum() / found, np.sum(surprise) / union),
            *(((1 - true) * (likely > 0.9)).sum() / union, (true * (likely < 0.05)).sum() / union),
            *(((true - likely) ** 2).sum() / (doubt + 1), ((true - likely) ** 2).sum() / cells),
            *(mended, mended - correlation, (1 - mended + 0.01) / (1.01 - correlation), np.linalg.norm(shift)),
            *(edges_mended, edges_mended - edge_correlation, np.linalg.norm(edge_shift)),
            *(renamed.max() / labelled, renamed.sum() / labelled, (renamed / (areas + 0.02 * cells)).max()),
        ]
