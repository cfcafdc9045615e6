"""A sigmoid and a threshold for each class."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cloudseg.tasks.base import Task

if TYPE_CHECKING:
    from cloudseg.data.cases.catalog import Catalog
    from cloudseg.inference.outputs.planes import MaskPlanes
    from cloudseg.runs.saved import SavedModel
    from cloudseg.scoring.families import RuleFamily
    from cloudseg.scoring.steps import Step


class Multilabel(Task):
    name = "multilabel"
    metric = "dice"
    has_thresholds = True

    def rule_family(self, catalog: "Catalog", steps: Sequence["Step"]) -> "RuleFamily":
        from cloudseg.tasks.multilabel.rule import Thresholds

        return Thresholds(steps)

    def stored_family(self, content: dict[str, Any]) -> "RuleFamily | None":
        from cloudseg.scoring.steps import STEPS
        from cloudseg.tasks.multilabel.rule import Thresholds

        names = content["task"].split("+") if "task" in content else []
        return Thresholds([STEPS[name] for name in names]) if STEPS.keys() >= set(names) else None

    def planes(self, model: "SavedModel") -> "MaskPlanes":
        from cloudseg.inference.outputs.planes import MaskPlanes

        return MaskPlanes(model)


TASK = Multilabel()
