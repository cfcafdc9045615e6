"""The two things that a score is made from: a model's Evidence for one image, and that image's Truth."""

from typing import NamedTuple

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.cases.catalog import Catalog
from cloudseg.geometry.grid import Grid
from cloudseg.geometry.objects import Objects
from cloudseg.geometry.resize import Size
from cloudseg.geometry.solids import Solid
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.scoring.metrics import Areas, Metric


class Evidence(NamedTuple):
    """What the decision rule is given for one image, at the scoring size."""

    maps: np.ndarray
    """(classes, H, W) probabilities, as uint8. With `task=instances`, a map of the objects' cores follows."""
    presence: np.ndarray
    """For each map, the score that the gate looks at."""
    allowed: np.ndarray | None = None
    """(H, W) uint8: 255 where a mask may be, and 0 elsewhere."""
    depth: int = 0
    """For a volume, how many slices lie below one another in each map."""
    of_scene: bool = False
    """Whether it is of a scene or part of one. No gate applies then, since those were fitted to smaller images."""

    @property
    def grid(self) -> Grid:
        """A volume's shape alone."""
        _, height, width = self.maps.shape
        return Grid((self.depth, height // self.depth, width))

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
    """(classes, H, W) 0/1."""
    counted: np.ndarray | None = None
    """(H, W) uint8: 0 at ignored pixels and 255 elsewhere, if any is ignored."""
    objects: list[Objects] | None = None
    """Each class's true objects, if the metric counts objects."""
    solids: list[Solid] | None = None
    """For a volume, the masks once more, with their grid."""
    core: Window = WHOLE
    """The pixels that are counted. A block's margin is there only so that its objects are whole."""

    def areas(self, masks: np.ndarray) -> Areas:
        """How some (classes, H, W) masks compare with it."""
        return Areas.of(masks[:, self.core[0], self.core[1]], self.masks[:, self.core[0], self.core[1]])

    @staticmethod
    def of(catalog: Catalog, index: int, size: Size | None, metric: Metric) -> "Truth":
        counted = catalog.counted(index, size)
        objects = catalog.objects(index, size) if metric.by_objects else None
        if objects and metric.skips_background and BACKGROUND in catalog.classes:
            objects[catalog.classes.index(BACKGROUND)] = Objects.of([])._replace(is_scored=False)
        entry = catalog.entries[index]
        if objects and entry.region:
            objects = [each.of_block(entry.core, entry.size) for each in objects]
        solids = catalog.solids(index) if catalog.has_volumes else None
        return Truth(catalog.masks(index, size), counted, objects, solids, entry.core)
