"""A softmax over the classes, among which is the background."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cloudseg.config.limits import no_effect, only_for_thresholds
from cloudseg.tasks.base import Task

if TYPE_CHECKING:
    import torch

    from cloudseg.config.schema import LossConfig
    from cloudseg.data.cases.catalog import Catalog
    from cloudseg.inference.outputs.planes import MaskPlanes
    from cloudseg.models.losses import LossTerms
    from cloudseg.runs.saved import SavedModel
    from cloudseg.scoring.families import RuleFamily
    from cloudseg.scoring.steps import Step


class Multiclass(Task):
    name = "multiclass"
    metric = "iou"
    limits = (
        *only_for_thresholds(name),
        no_effect("rule.gate rule.peak_share rule.at_least_one", "with task=multiclass, whose rule has no gate"),
    )
    exclusive = True

    def completed(self, catalog: "Catalog", place: object) -> "Catalog":
        from cloudseg.tasks.multiclass.targets import with_one_class_a_pixel

        return with_one_class_a_pixel(catalog, place)

    def loss_terms(self, config: "LossConfig", class_weights: "torch.Tensor | None") -> "LossTerms":
        from cloudseg.tasks.multiclass.loss import SoftmaxTerms

        return SoftmaxTerms(config, class_weights)

    def probabilities(self, logits: "torch.Tensor") -> "torch.Tensor":
        return logits.softmax(1)

    def rule_family(self, catalog: "Catalog", steps: Sequence["Step"]) -> "RuleFamily":
        from cloudseg.tasks.multiclass.rule import Argmax

        return Argmax(catalog.shares.round(6).tolist())

    def stored_family(self, content: dict[str, Any]) -> "RuleFamily | None":
        from cloudseg.tasks.multiclass.rule import Argmax

        return Argmax(content["shares"]) if content.get("task") == Argmax.name else None

    def planes(self, model: "SavedModel") -> "MaskPlanes":
        from cloudseg.tasks.multiclass.planes import OnePlane

        return OnePlane(model)

    def soft_labels(self, probabilities: np.ndarray, masks: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """A pixel gets one class at most."""
        reached = probabilities.cumsum(axis=0) > noise * probabilities.sum(axis=0)
        return np.diff(reached, axis=0, prepend=False)


TASK = Multiclass()
