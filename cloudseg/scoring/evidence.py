"""The two things that a score is made from: a model's Evidence for one image, and that image's Truth."""

from typing import NamedTuple

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.cases.catalog import Catalog
from cloudseg.geometry.objects import Objects
from cloudseg.geometry.resize import Size
from cloudseg.geometry.solids import Mask3D
from cloudseg.geometry.tiles import WHOLE, Window, cropped
from cloudseg.geometry.zoom import NO_ZOOM, Zoom
from cloudseg.scoring.metrics import Areas, Metric


class Evidence(NamedTuple):
    """What the decision rule is given for one image, at the scoring size."""

    maps: np.ndarray
    """(classes, *size) probabilities, as uint8. Any maps that the task adds follow them."""
    presence: np.ndarray
    """For each map, the score that the gate looks at."""
    allowed: np.ndarray | None = None
    """uint8: 255 where a mask may be, and 0 elsewhere."""
    in_bands: bool = False
    """Whether it is of an image that is predicted in bands. No gate applies, being fitted to smaller images."""
    zoom: Zoom = NO_ZOOM

    @property
    def allowed_maps(self) -> np.ndarray:
        return self.maps if self.allowed is None else self.maps & self.allowed

    def within(self, area: np.ndarray | None) -> "Evidence":
        """This evidence, with no mask allowed where `area` is 0."""
        if area is None:
            return self
        return self._replace(allowed=area if self.allowed is None else self.allowed & area)


class Truth(NamedTuple):
    masks: np.ndarray
    """(classes, *size) 0/1."""
    counted: np.ndarray | None = None
    """uint8: 0 at ignored pixels and 255 elsewhere, if any is ignored."""
    objects: list[Objects] | None = None
    """Each class's true objects, if the metric counts objects."""
    masks_3d: list[Mask3D] | None = None
    """For a volume, the masks once more, with their grid."""
    core: Window = WHOLE
    """The pixels that are counted. A block's margin is there only so that its objects are whole."""

    def areas(self, masks: np.ndarray) -> Areas:
        """How some masks compare with it."""
        return Areas.of(cropped(masks, self.core), cropped(self.masks, self.core))

    @staticmethod
    def of(catalog: Catalog, index: int, size: Size | None, metric: Metric) -> "Truth":
        counted = catalog.counted(index, size)
        objects = catalog.objects(index, size) if metric.by_objects else None
        if objects and metric.skips_background and BACKGROUND in catalog.classes:
            objects[catalog.classes.index(BACKGROUND)] = Objects.of([])._replace(is_scored=False)
        entry = catalog.entries[index]
        objects = objects and list(map(entry.own_objects, objects))
        return Truth(catalog.masks(index, size), counted, objects, entry.masks_3d(catalog.classes), entry.core)
