"""Decoding by the outline that each pixel gives its object."""

import itertools
from functools import cache
from typing import Any

import numpy as np

from cloudseg.geometry.numbered import Numbered
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.object_family import Candidate, Finder, ObjectFamily
from cloudseg.tasks.objects.decoding import classes_of, groups_in, objects_of


class Outlines(ObjectFamily):
    """Pixels whose outlines overlap by `iou` are one object. It is cut at `threshold`, and kept if sure enough."""

    name = "objects"
    cut = "min_confidence"
    candidates = tuple(
        {"threshold": threshold, "iou": iou, "min_confidence": least}
        for iou, threshold, least in itertools.product(
            (0.4, 0.25, 0.55, 0), (0.5, 0.4, 0.6), (0.1, 0, 0.25, 0.4, 0.5, 0.6, 0.7)
        )
    )

    def __init__(self, overlaps: bool) -> None:
        self.overlaps = overlaps

    def finder(self, evidence: Evidence) -> Finder:
        maps, nothing = evidence.allowed_maps, Numbered.none(evidence.maps.shape[1:])

        @cache
        def grouped(iou: float) -> tuple[np.ndarray, np.ndarray]:
            groups = groups_in(maps, evidence.zoom, iou)
            return groups, classes_of(maps, groups)

        def find(label: int, candidate: Candidate) -> Numbered:
            groups, classes = grouped(candidate["iou"])
            found = objects_of(maps, label, groups, classes == label, candidate["threshold"], self.overlaps)
            return Numbered(*found) if found else nothing

        return find

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"overlaps": self.overlaps}
