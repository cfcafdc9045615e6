"""A sigmoid for each class, and one more for the objects' cores, from which a watershed grows the objects."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cloudseg.config.limits import only_for_thresholds, only_whole_objects
from cloudseg.tasks.base import Task

if TYPE_CHECKING:
    import numpy as np

    from cloudseg.data.cases.catalog import Catalog
    from cloudseg.geometry.resize import Tier
    from cloudseg.inference.outputs.planes import MaskPlanes
    from cloudseg.runs.saved import SavedModel
    from cloudseg.scoring.families import RuleFamily
    from cloudseg.scoring.steps import Step


class Instances(Task):
    name = "instances"
    metric = "object_ap"
    limits = (*only_for_thresholds(name), only_whole_objects(name))
    learns_objects = uses_a_watershed = True
    extra_maps = extra_masks = 1
    extra_words = "A last plane has the objects' cores. The program numbers the objects, and needs scikit-image."
    decoding_file = Path(__file__).with_name("decoding.py")

    def extra_targets(self, catalog: "Catalog", index: int, tier: "Tier") -> list["np.ndarray"]:
        return [catalog.entries[index].cores(catalog.objects(index, tier, tier.method), tier)]

    def rule_family(self, catalog: "Catalog", steps: Sequence["Step"]) -> "RuleFamily":
        from cloudseg.tasks.instances.rule import SolidWatershed, SureWatershed, Watershed

        if catalog.kind.axes == 3:
            return SolidWatershed()
        return SureWatershed() if any(step.name == "confidence" for step in steps) else Watershed()

    def stored_family(self, content: dict[str, Any]) -> "RuleFamily | None":
        from cloudseg.tasks.instances.rule import FAMILIES

        return FAMILIES[content["task"]]() if content.get("task") in FAMILIES else None

    def planes(self, model: "SavedModel") -> "MaskPlanes":
        from cloudseg.inference.outputs.numbered import NumberedPlanes

        return NumberedPlanes(model)


TASK = Instances()
