"""The Segmenter: all that training learned, in one object that turns images into masks.

Validation and `submit` both predict through it. It reads nothing but the images that it is given.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cloudseg.data.stores.store import Store
from cloudseg.inference.predictor import Predictor
from cloudseg.scoring.blend import Blend
from cloudseg.scoring.counts import Evidence
from cloudseg.scoring.predictions import Prediction
from cloudseg.scoring.rule import Rule
from cloudseg.system.threads import few_cores, parallel_map


@dataclass(frozen=True)
class Segmenter:
    """Its methods take one store for each predictor, which holds the same images at that predictor's tier."""

    classes: list[str]
    predictors: Sequence[Predictor]
    """One for each member of the blend: its weights, normalisation, flips and tiles."""
    blend: Blend
    """Each member's geometry and weight, and the size of the masks."""
    rule: Rule

    def predictions(self, stores: Sequence[Store]) -> Iterator[tuple[Prediction, ...]]:
        """For each image, every member's prediction. The members go in step, so memory does not grow."""
        return zip(*(predictor.predict(store) for predictor, store in zip(self.predictors, stores, strict=True)))

    def evidence(self, stores: Sequence[Store]) -> Iterator[Evidence]:
        """For each image, the blended probabilities and presence scores, at the scoring size."""
        sizes = [entry.size for entry in stores[0].catalog.entries]
        return parallel_map(lambda item: self.blend.evidence(*item), zip(self.predictions(stores), sizes), few_cores())

    def masks(self, stores: Sequence[Store]) -> Iterator[np.ndarray]:
        """For each image, its masks under the decision rule, as booleans (classes, H, W)."""
        return map(self.rule.masks, self.evidence(stores))
