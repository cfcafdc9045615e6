"""A sigmoid for each class, and one more for the objects' cores, from which a watershed grows the objects."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cloudseg.config.limits import Limit, only_for_thresholds
from cloudseg.tasks.base import Task

if TYPE_CHECKING:
    import torch

    from cloudseg.config.schema import LossConfig
    from cloudseg.data.cases.catalog import Catalog
    from cloudseg.geometry.resize import Tier
    from cloudseg.inference.outputs.planes import MaskPlanes
    from cloudseg.models.losses import LossTerms
    from cloudseg.runs.saved import SavedModel
    from cloudseg.scoring.families import RuleFamily
    from cloudseg.scoring.steps import Step


class Instances(Task):
    name = "instances"
    metric = "object_ap"
    limits = (
        *only_for_thresholds(name),
        Limit(
            "data.pseudo",
            "gives soft labels, and task=instances needs whole objects",
            "Add data.pseudo_labels=confident",
            lambda config: config.data.pseudo_labels == "soft",
        ),
    )
    learns_objects = True
    extra_maps = 1
    extra_words = "A last plane has the objects' cores. `cloudseg predict` uses it to part objects that touch."

    def extra_targets(self, catalog: "Catalog", index: int, tier: "Tier") -> list[np.ndarray]:
        from cloudseg.tasks.instances.cores import draw_cores

        cores = np.zeros(catalog.entries[index].size_at(tier), np.uint8)
        for objects in catalog.objects(index, tier, tier.method):
            draw_cores(objects, cores)
        return [cores]

    def loss_terms(self, config: "LossConfig", class_weights: "torch.Tensor | None") -> "LossTerms":
        from cloudseg.models.losses import LossTerms

        return LossTerms(config, class_weights)

    def rule_family(self, catalog: "Catalog", steps: Sequence["Step"]) -> "RuleFamily":
        from cloudseg.tasks.instances.rule import Watershed

        return Watershed()

    def stored_family(self, content: dict[str, Any]) -> "RuleFamily | None":
        from cloudseg.tasks.instances.rule import Watershed

        return Watershed() if content.get("task") == Watershed.name else None

    def planes(self, model: "SavedModel") -> "MaskPlanes":
        from cloudseg.tasks.instances.planes import NumberedPlanes

        return NumberedPlanes(model)


TASK = Instances()
