"""A sigmoid for each class, and a few maps that all classes share, from which the objects are put together."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cloudseg.config.limits import only_for_thresholds, only_whole_objects
from cloudseg.tasks.base import Task

if TYPE_CHECKING:
    from cloudseg.data.cases.catalog import Catalog
    from cloudseg.geometry.resize import Tier
    from cloudseg.inference.outputs.planes import MaskPlanes
    from cloudseg.models.losses import ExtraLoss
    from cloudseg.runs.saved import SavedModel
    from cloudseg.scoring.families import RuleFamily
    from cloudseg.scoring.steps import Step


class ObjectsTask(Task):
    name = "objects"
    metric = "mask_ap:all"
    limits = (*only_for_thresholds(name), only_whole_objects(name))
    learns_objects = True
    extra_maps = 11
    has_directions = True
    extra_masks = 16
    extra_words = "The last planes describe each pixel's object. The program's masks hold the objects' numbers."
    decoding_file = Path(__file__).with_name("decoding.py")

    def extra_targets(self, catalog: "Catalog", index: int, tier: "Tier") -> list[np.ndarray]:
        from cloudseg.tasks.objects.targets import object_masks

        entry = catalog.entries[index]
        return object_masks(catalog.objects(index, tier, tier.method), entry.size_at(tier), entry.corner_at(tier))

    def perfect_maps(self, catalog: "Catalog", index: int, tier: "Tier") -> np.ndarray:
        from cloudseg.tasks.objects.targets import true_reach

        *masks, cores, overlaps = catalog.all_masks(index, tier)[: len(catalog.classes) + 2] * 255
        reach = true_reach(catalog.objects(index, tier, tier.method), cores.shape)
        return np.stack([*masks, cores, overlaps, cores | 224, *reach])

    def extra_loss(self) -> "ExtraLoss":
        from cloudseg.tasks.objects.loss import object_loss

        return object_loss

    def rule_family(self, catalog: "Catalog", steps: Sequence["Step"]) -> "RuleFamily":
        from cloudseg.tasks.objects.rule import Outlines

        return Outlines(any(step.name == "overlaps" for step in steps))

    def stored_family(self, content: dict[str, Any]) -> "RuleFamily | None":
        from cloudseg.tasks.objects.rule import Outlines

        return Outlines(content["overlaps"]) if content.get("task") == Outlines.name else None

    def planes(self, model: "SavedModel") -> "MaskPlanes":
        from cloudseg.inference.outputs.numbered import NumberedPlanes

        return NumberedPlanes(model)


TASK = ObjectsTask()
