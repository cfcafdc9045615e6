"""Writing all classes in one plane."""

import numpy as np

from cloudseg.config.mask_values import BACKGROUND, IGNORE, ZERO, Value, number, show_value
from cloudseg.inference.outputs.planes import MaskPlanes, MaskValues, looked_up
from cloudseg.inference.outputs.values import values_of_labels
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence


class OnePlane(MaskPlanes):
    """Each pixel holds its class's value. One without any class, as on no-data, holds that of IGNORE."""

    def __init__(self, model: SavedModel) -> None:
        super().__init__(model)
        self.names = []
        self.has_no_class = False
        """Whether any pixel that was drawn has no class."""

    @property
    def label_values(self) -> MaskValues | None:
        return values_of_labels(self.model)

    def plain_values(self, inside: int) -> MaskValues:
        indices = {name: number(index) for index, name in enumerate(self.classes)}
        return {BACKGROUND: ZERO} | indices | {IGNORE: self._no_data}

    def draw(self, evidence: Evidence, values: MaskValues) -> list[np.ndarray]:
        masks = self.model.rule.masks(evidence)
        has_class = masks.any(axis=0)
        self.has_no_class |= not has_class.all()
        indices = np.where(has_class, masks.argmax(axis=0), len(masks))
        return [looked_up([values[name] for name in (*self.classes, IGNORE)], indices)]

    def legend(self, values: MaskValues) -> dict[Value, str]:
        legend = {values[name]: name for name in self.classes}
        if self.has_no_class:
            legend.setdefault(values[IGNORE], IGNORE)
        return legend

    def meaning(self, values: MaskValues) -> str:
        return ", ".join(f"{show_value(values[name])} = {name}" for name in self.classes)
