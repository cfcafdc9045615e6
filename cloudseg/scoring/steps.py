"""The optional steps of a rule. Each is turned on by a key of `rule`, and they compose."""

import itertools
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from cloudseg.geometry.objects import components, filled, without_small
from cloudseg.scoring.evidence import Evidence


class Step:
    """The base class of steps. As it stands, it changes nothing."""

    name: ClassVar[str]
    """Its key in `rule`."""
    options: ClassVar[list[dict[str, float]]] = [{}]
    """The settings that a class can be given beside its threshold. The first is the plain choice."""
    thresholds: ClassVar[Sequence[float]] = ()
    """Fewer thresholds to try, since its options multiply them."""
    threshold_name: ClassVar[str | None] = None
    """What a stored rule calls the threshold, if this step changes its meaning."""
    needs_fitting: ClassVar[bool] = True
    """Whether it is left out where no rule is fitted."""
    reads_presence: ClassVar[bool] = False

    def scaled(self, thresholds: np.ndarray, evidence: Evidence) -> np.ndarray:
        """The thresholds, (classes, n), for one case."""
        return thresholds

    def edited(self, mask: np.ndarray, option: dict[str, float], allowed: np.ndarray | None) -> np.ndarray:
        """One class's boolean mask under one of the `options`."""
        return mask

    def areas(self, mask: np.ndarray, allowed: np.ndarray | None, true: np.ndarray) -> Iterator[tuple[int, int]]:
        """The overlap with the truth and the area of the `edited` mask, under each option in turn."""
        for option in self.options:
            edited = self.edited(mask, option, allowed)
            yield int(np.count_nonzero(true[edited])), int(np.count_nonzero(edited))

    def numbered(self, objects: np.ndarray) -> np.ndarray:
        """The numbers of one class's objects, from those of its connected parts."""
        return objects


class Relative(Step):
    """A class's threshold is a share of its presence score in that case.

    A pixel's probability is that of the class being present, times that of the pixel being in it if so. The gate
    judges the first factor, so the shape should come from the second. A doubtful mask then keeps its full size.
    """

    name = "relative"
    threshold_name = "relative_threshold"
    reads_presence = True

    def scaled(self, thresholds: np.ndarray, evidence: Evidence) -> np.ndarray:
        return np.asarray(evidence.presence[:, None] * thresholds)


class Parts(Step):
    """A mask's holes may be filled, and its parts under `min_part` of the largest are dropped."""

    name = "parts"
    _SHARES = (0.0, 0.03, 0.15, 0.4, 1.0)
    options: ClassVar = [{"fill_holes": fill, "min_part": share} for fill, share in itertools.product((0, 1), _SHARES)]
    thresholds = (0.5, 0.4, 0.6, 0.3, 0.7)

    @staticmethod
    def _filled(mask: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
        return filled(mask) if allowed is None else filled(mask) & (allowed > 0)

    def edited(self, mask: np.ndarray, option: dict[str, float], allowed: np.ndarray | None) -> np.ndarray:
        return without_small(self._filled(mask, allowed) if option["fill_holes"] else mask, option["min_part"])

    def areas(self, mask: np.ndarray, allowed: np.ndarray | None, true: np.ndarray) -> Iterator[tuple[int, int]]:
        """The parts are found once for all the shares."""
        for each in (mask, self._filled(mask, allowed)):
            numbers = components(each)[each]
            areas, inside = np.bincount(numbers), np.bincount(numbers, true[each])
            for share in self._SHARES:
                kept = areas >= share * areas.max(initial=0)
                yield int(inside[kept].sum()), int(areas[kept].sum())


class OneObject(Step):
    """A class's whole mask is one object, however many parts it has, as a copied region is with its source."""

    name = "one_object"
    needs_fitting = False

    def numbered(self, objects: np.ndarray) -> np.ndarray:
        return (objects > 0).astype(np.int32)


class Overlaps(Step):
    """Objects may share pixels. Only the family of `task=objects` can find out where."""

    name = "overlaps"
    needs_fitting = False


class Confidence(Step):
    """The watershed of `task=instances` drops objects by their confidence, and not by their size."""

    name = "confidence"
    needs_fitting = False


STEPS: dict[str, Step] = {each.name: each for each in (Relative(), Parts(), OneObject(), Overlaps(), Confidence())}
"""In the order in which they act."""


def levels_under(steps: Sequence[Step], thresholds: Sequence[float], evidence: Evidence) -> np.ndarray:
    """(classes, thresholds): the uint8 probability that a pixel must be over."""
    scaled = np.tile(thresholds, (len(evidence.maps), 1))
    for step in steps:
        scaled = step.scaled(scaled, evidence)
    return np.asarray(scaled * 255, int)


def threshold_name(steps: Sequence[Step]) -> str:
    return next((step.threshold_name for step in steps if step.threshold_name), "threshold")
