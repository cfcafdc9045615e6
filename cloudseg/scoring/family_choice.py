"""Which rule family a run has."""

from typing import Any

from cloudseg.config.schema import RuleConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.scoring.families import RuleFamily
from cloudseg.scoring.metrics import METRICS
from cloudseg.scoring.steps import STEPS
from cloudseg.scoring.volume_families import ExclusiveSolids, Solids
from cloudseg.tasks import TASKS, task_named


def family_for(catalog: Catalog, rule: RuleConfig | None = None, metric: str = "") -> RuleFamily:
    """The family that suits a data set's kind and task, the keys of `rule`, and the metric of this name."""
    if catalog.has_volumes:
        by_class = not getattr(METRICS.get(metric), "joins_classes", False)
        return (
            ExclusiveSolids(True, by_class) if catalog.target.task.exclusive else Solids(bool(catalog.legend), by_class)
        )
    return catalog.target.task.rule_family(
        catalog, [step for name, step in STEPS.items() if getattr(rule, name, False)]
    )


def family_from(content: dict[str, Any]) -> RuleFamily:
    """The inverse of `RuleFamily.to_dict`."""
    for kind in (Solids, ExclusiveSolids):
        if content.get("task") == kind.name:
            return kind(content["apart"], content["by_class"])
    return next(filter(None, (task_named(name).stored_family(content) for name in TASKS)))
