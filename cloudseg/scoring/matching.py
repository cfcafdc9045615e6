"""Matching predicted objects to true ones, for the metrics that count objects."""

from typing import NamedTuple

import numpy as np

from cloudseg.geometry import rle
from cloudseg.geometry.numbered import Numbered
from cloudseg.geometry.objects import Objects, lie_in


class Matches(NamedTuple):
    """How the predicted and the true objects of one image and class overlap. It lists each pair that shares a pixel."""

    areas: np.ndarray
    """The area of every predicted object, by its number. A number that is not used has 0."""
    confidences: np.ndarray
    """Likewise, each one's confidence."""
    true_areas: np.ndarray
    predicted: np.ndarray
    """For each pair, the predicted object's number."""
    true: np.ndarray
    """For each pair, the true object's position."""
    shared: np.ndarray
    """For each pair, how many pixels the two share."""
    is_scored: bool = True
    of_block: bool = False
    """Whether these are the objects that belong to one block of a scene."""

    @staticmethod
    def of(found: Numbered, true: Objects) -> "Matches":
        areas = found.areas
        numbers = np.stack([each.ravel()[true.pixels] for each in found.layers])
        pairs, shared = np.unique((true.owners * len(areas) + numbers)[numbers > 0], return_counts=True)
        owners, predicted = np.divmod(pairs, len(areas))
        matches = Matches(areas, found.written_confidences, true.areas, predicted, owners, shared, true.is_scored)
        return matches._of_block(found.labels, true) if true.core else matches

    def _of_block(self, labels: np.ndarray, true: Objects) -> "Matches":
        """Only the block's own objects. A predicted one goes with the true one that it matches, wherever it starts."""
        assert true.core and true.owned is not None
        flat = labels.ravel()
        starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
        numbers, firsts = np.unique(flat[starts], return_index=True)
        ours = np.zeros(len(self.areas), bool)
        ours[numbers] = lie_in(starts[firsts], true.core, labels.shape[:2])
        matched = self.over_a_half
        ours[self.predicted[matched]] = true.owned[self.true[matched]]
        kept = ours[self.predicted] & true.owned[self.true]
        pairs = self.predicted[kept], true.owned.cumsum()[self.true[kept]] - 1, self.shared[kept]
        return Matches(self.areas * ours, self.confidences, self.true_areas[true.owned], *pairs, self.is_scored, True)

    @staticmethod
    def between(predicted: Objects, true: Objects, confidences: np.ndarray) -> "Matches":
        """The same for predicted objects that may overlap each other."""
        order = np.argsort(predicted.pixels)
        first, last = (np.searchsorted(predicted.pixels[order], true.pixels, side) for side in ("left", "right"))
        numbers = predicted.owners[order][rle.pixels(np.column_stack([first, last]).ravel())]
        count = max(len(predicted.areas), 1)
        pairs, shared = np.unique(true.owners.repeat(last - first) * count + numbers, return_counts=True)
        return Matches(predicted.areas, confidences, true.areas, pairs % count, pairs // count, shared, true.is_scored)

    @staticmethod
    def none(true: Objects) -> "Matches":
        """Those of predicting nothing."""
        matches = Matches.between(Objects.of([]), true, np.zeros(0))
        return matches if true.owned is None else matches._replace(true_areas=true.areas[true.owned], of_block=True)

    def only(self, numbers: np.ndarray) -> "Matches":
        """What is left without the predicted objects that have a false in `numbers`."""
        if numbers[1:].all():
            return self
        areas = self.areas * numbers
        kept = areas[self.predicted] > 0
        return self._replace(
            areas=areas, predicted=self.predicted[kept], true=self.true[kept], shared=self.shared[kept]
        )

    @property
    def unions(self) -> np.ndarray:
        return np.asarray(self.areas[self.predicted] + self.true_areas[self.true] - self.shared)

    def one_to_one(self, pairs: np.ndarray) -> np.ndarray:
        """Some pairs' positions, less each pair that has an object of an earlier one."""
        predicted, true = self.predicted[pairs].tolist(), self.true[pairs].tolist()
        if len(set(predicted)) == len(set(true)) == len(pairs):
            return pairs
        kept, ours, theirs = [], set(), set()
        for pair, our_object, their_object in zip(pairs, predicted, true):
            if our_object not in ours and their_object not in theirs:
                kept.append(pair)
                ours.add(our_object)
                theirs.add(their_object)
        return np.array(kept, int)

    @property
    def over_a_half(self) -> np.ndarray:
        """The positions of the pairs whose IoU is over 0.5. An object that is in two keeps the better."""
        ious = self.shared / self.unions
        return self.one_to_one(np.argsort(-ious, kind="stable")[: np.count_nonzero(ious > 0.5)])

    @property
    def best_summed_dice(self) -> float:
        """The highest sum of Dice that any pairing of the objects reaches."""
        dice = 2 * self.shared / (self.unions + self.shared)
        if len(self.one_to_one(np.arange(len(dice)))) == len(dice):
            return float(dice.sum())
        from scipy.sparse import csgraph, csr_matrix

        # Each predicted object may also take a column of its own, which stands for staying single.
        ours = np.arange(len(self.areas))
        places = np.append(self.predicted, ours), np.append(self.true, len(self.true_areas) + ours)
        costs = csr_matrix((2 - np.append(dice, 0 * ours), places))
        return float((2 - costs[csgraph.min_weight_full_bipartite_matching(costs)]).sum())
