"""The marks for masks that are already decided, where no rule is left to fit."""

from typing import NamedTuple

import numpy as np

from cloudseg.config.target import Drawing
from cloudseg.scoring.evidence import Truth
from cloudseg.scoring.matching import Matches
from cloudseg.scoring.metrics import Areas, Metric, points_of


class Marks(NamedTuple):
    """How one image's masks compare with its truth."""

    areas: Areas
    points: np.ndarray
    """(classes, 2): the metric's points."""

    @staticmethod
    def of(drawing: Drawing, truth: Truth, metric: Metric) -> "Marks":
        """Ignored pixels are left out of the drawing."""
        planes = drawing.objects() if truth.objects else drawing.masks()
        planes = planes if truth.counted is None else planes * (truth.counted > 0)
        areas = Areas.of(planes > 0, truth.masks)
        if not truth.objects:
            return Marks(areas, points_of(metric, areas))
        return Marks(areas, np.array([Matches.of(*pair).points(metric) for pair in zip(planes, truth.objects)]))
