"""Writing objects' numbers."""

from collections.abc import Iterator

import numpy as np

from cloudseg.config.mask_values import Value, number
from cloudseg.geometry.numbered import in_one_image
from cloudseg.inference.band_objects import numbered_bands
from cloudseg.inference.bands import Bands
from cloudseg.inference.outputs.planes import MaskPlanes, MaskValues
from cloudseg.scoring.evidence import Evidence


class NumberedPlanes(MaskPlanes):
    """A plane for each class, in which each object has its number and the background has 0."""

    @property
    def label_values(self) -> None:
        """The labels' values were numbers of objects too."""

    @property
    def _no_data(self) -> Value:
        return number(2**32 - 1)

    def draw(self, evidence: Evidence, values: MaskValues) -> list[np.ndarray]:
        return [in_one_image([objects]) for objects in self.model.rule.objects(evidence)]

    def draw_bands(self, bands: Bands, values: MaskValues) -> Iterator[tuple[Evidence, list[np.ndarray]]]:
        if isinstance(bands.parts, list):  # It was predicted whole, and the gate applies.
            return super().draw_bands(bands, values)
        return (
            (band.evidence, [table.astype(np.uint32)[own.labels] for table, own in zip(band.tables, band.objects)])
            for band in numbered_bands(bands, self.model.rule, self.model.target)
        )

    def meaning(self, values: MaskValues) -> str:
        return "each object's number, and else 0"
