"""A sigmoid for each class, and one more for the objects' cores, from which a watershed grows the objects."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cloudseg.config.limits import only_for_thresholds, only_whole_objects
from cloudseg.tasks.base import Task

if TYPE_CHECKING:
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
    learns_objects = True
    extra_maps = extra_masks = 1
    extra_words = "A last plane has the objects' cores. `cloudseg predict` uses it to part objects that touch."

    def extra_targets(self, catalog: "Catalog", index: int, tier: "Tier") -> list[np.ndarray]:
        from cloudseg.geometry.cores import draw_cores

        cores = np.zeros(catalog.entries[index].size_at(tier), np.uint8)
        for objects in catalog.objects(index, tier, tier.method):
            draw_cores(objects, cores)
        return [cores]

    def rule_family(self, catalog: "Catalog", steps: Sequence["Step"]) -> "RuleFamily":
        from cloudseg.tasks.instances.rule import Watershed

        return Watershed()

    def stored_family(self, content: dict[str, Any]) -> "RuleFamily | None":
        from cloudseg.tasks.instances.rule import Watershed

        return Watershed() if content.get("task") == Watershed.name else None

    def planes(self, model: "SavedModel") -> "MaskPlanes":
        from cloudseg.inference.outputs.numbered import NumberedPlanes

        return NumberedPlanes(model)


TASK = Instances()
