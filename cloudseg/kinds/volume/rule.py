"""The rule families for volumes. Their connected parts are in 3-D."""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from cloudseg.geometry.grid import Grid
from cloudseg.geometry.numbered import Numbered
from cloudseg.geometry.solids import Mask3D, blocks, booleans_of, edges_where
from cloudseg.scoring.base import Metric
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.families import CandidateCounts, RuleFamily
from cloudseg.scoring.solid_counts import solid_counts
from cloudseg.scoring.steps import STEPS, Step, levels_under, threshold_name

_SHARES = (0.0, 0.01, 0.1, 1.0)


class Thresholds3D(RuleFamily):
    """Each class is cut at a threshold, and its parts under `min_part` of the largest are dropped.

    Args:
        apart: whether a voxel can go to its likeliest class alone, as where the labels have one value a voxel.
    """

    stored_as = "solids"
    candidates: Sequence[dict[str, float]] = tuple(
        {"threshold": threshold, "min_part": share}
        for threshold, share in itertools.product((0.5, 0.4, 0.6, 0.3, 0.7, 0.2), _SHARES)
    )

    def __init__(self, apart: bool, by_class: bool = True, steps: Sequence[Step] = ()) -> None:
        self.steps = [step for step in steps if step.options == [{}]]
        """Small parts are always dropped here, so the step that does it for images is left out."""
        self.key = threshold_name(self.steps)
        self.candidates = [
            {self.key if name == "threshold" else name: value for name, value in each.items()}
            for each in self.candidates
        ]
        self.name = "+".join([self.stored_as, *(step.name for step in self.steps)])
        self.apart = apart
        self.by_class = by_class

    @property
    def without_rule(self) -> RuleFamily:
        return type(self)(self.apart, self.by_class, [step for step in self.steps if not step.needs_fitting])

    def _solids(self, evidence: Evidence, grid: Grid, choices: Sequence[Sequence[int]]) -> Iterator[list[Mask3D]]:
        """For each row of choices in turn, each class's mask."""
        maps = evidence.maps.reshape(len(evidence.maps), -1)
        allowed = None if evidence.allowed is None else evidence.allowed.reshape(-1)
        winners = _winners(maps) if self.apart and len(maps) > 1 else None

        def cut(label: int, threshold: float | None) -> Mask3D:
            level = -1 if threshold is None else int(levels_under(self.steps, [threshold], evidence)[label, 0])

            def inside(block: slice) -> np.ndarray:
                found = maps[label, block] > level
                found = found if winners is None else found & (winners[block] == label)
                return np.asarray(found if allowed is None else found & (allowed[block] > 0))

            return Mask3D(edges_where(inside, maps.shape[1]), grid)

        latest = lru_cache(len(maps))(cut)
        for row in choices:
            chosen = enumerate(self.candidates[choice] for choice in row)
            yield [latest(label, each.get(self.key)).without_small(each["min_part"]) for label, each in chosen]

    def _chosen(self, evidence: Evidence, choices: Sequence[int]) -> list[Mask3D]:
        return next(self._solids(evidence, Grid(evidence.maps.shape[1:]), [choices]))

    def masks(self, evidence: Evidence, choices: Sequence[int]) -> np.ndarray:
        masks = np.empty(evidence.maps.shape, bool)
        for out, solid in zip(masks.reshape(len(masks), -1), self._chosen(evidence, choices)):
            for block in blocks(len(out)):
                out[block] = booleans_of(solid.edges, block.start, min(block.stop, len(out)))
        return masks

    def objects(self, evidence: Evidence, choices: Sequence[int]) -> list[Numbered]:
        return list(map(self._numbered, self._chosen(evidence, choices), evidence.maps))

    def _numbered(self, solid: Mask3D, probabilities: np.ndarray) -> Numbered:
        return Numbered.by_mean(self.joined(solid.numbered()), probabilities)

    def candidate_counts(self, evidence: Evidence, truth: Truth, metric: Metric, count: int) -> CandidateCounts:
        assert truth.masks_3d
        tried = self._solids(evidence, truth.masks_3d[0].grid, [[choice] * len(truth.masks) for choice in range(count)])
        return solid_counts(tried, truth, metric, lambda label, solid: self._numbered(solid, evidence.maps[label]))

    def to_dict(self) -> dict[str, Any]:
        return {"task": self.name, "apart": self.apart, "by_class": self.by_class}


class Argmax3D(Thresholds3D):
    """Each voxel takes its likeliest class. A class's parts under `min_part` of its largest are then dropped."""

    stored_as = "exclusive_solids"
    plain_name = "argmax"
    plain_words = "the likeliest class"
    candidates = tuple({"min_part": share} for share in _SHARES)


def family_from(content: dict[str, Any]) -> RuleFamily | None:
    name, *steps = content["task"].split("+")
    family = {each.stored_as: each for each in (Thresholds3D, Argmax3D)}.get(name)
    return family(content["apart"], content["by_class"], [STEPS[each] for each in steps]) if family else None


def _winners(maps: np.ndarray) -> np.ndarray:
    """The position of the highest of (classes, voxels) maps, for each voxel."""
    winners = np.empty(maps.shape[1], np.uint8)
    for block in blocks(len(winners)):
        winners[block] = maps[:, block].argmax(axis=0)
    return winners
