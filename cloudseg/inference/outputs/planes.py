"""MaskPlanes: how a task's masks lie in an image file. The PNG and the GeoTIFF writers both follow it."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from cloudseg.config.mask_values import BACKGROUND, IGNORE, ZERO, Value, number, show_value
from cloudseg.inference.bands import Bands
from cloudseg.inference.outputs.values import as_table, values_of_labels
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.system.errors import some

MaskValues = dict[str, Value]
"""What a file holds for each class, for the background, and under IGNORE where there is no data."""


class MaskPlanes:
    """A plane for each class, which says yes or no. A task may override that."""

    def __init__(self, model: SavedModel) -> None:
        self.model = model
        self.classes = model.classes
        self.names = model.classes
        """The class that each plane is of, or no names if one plane holds all classes."""

    @property
    def label_values(self) -> MaskValues | None:
        """The values that the training labels had, if they suit these planes."""
        return None if self.model.categories else values_of_labels(self.model)  # Shapes' ids are no mask values.

    def plain_values(self, inside: int) -> MaskValues:
        """The values that are written otherwise. `inside` is the format's usual one for a mask."""
        return {BACKGROUND: ZERO} | dict.fromkeys(self.classes, number(inside)) | {IGNORE: self._no_data}

    @property
    def _no_data(self) -> Value:
        return number(2**16 - 1 if len(self.classes) > 255 else 255)

    def draw(self, evidence: Evidence, values: MaskValues) -> list[np.ndarray]:
        """Each plane of an image that was predicted whole."""
        masks = self.model.rule.masks(evidence).view(np.uint8)
        return [looked_up([values[BACKGROUND], values[name]], mask) for name, mask in zip(self.classes, masks)]

    def draw_bands(self, bands: Bands, values: MaskValues) -> Iterator[tuple[Evidence, list[np.ndarray]]]:
        """The same for each band of an image, with its evidence."""
        return ((evidence, self.draw(evidence, values)) for _, evidence in bands)

    def legend(self, values: MaskValues) -> dict[Value, str]:
        """What each value that has been drawn means, if one plane holds all classes."""
        return {}

    def meaning(self, values: MaskValues) -> str:
        """What a plane holds, in words."""
        inside = some(dict.fromkeys(show_value(values[name]) for name in self.classes))
        return f"{inside} inside a mask, and else {show_value(values[BACKGROUND])}"


def looked_up(values: Sequence[Value], indices: np.ndarray) -> np.ndarray:
    """The value at each of an (H, W) array's indices: as (H, W) numbers, or as (H, W, 3) colours."""
    table = as_table(values)
    if table.ndim == 1 and table.dtype == indices.dtype == np.uint8:
        return np.asarray(cv2.LUT(indices, np.resize(table, 256)))
    return np.asarray(table[indices])
