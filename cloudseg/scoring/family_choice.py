"""Which rule family a run has."""

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from cloudseg.config.schema import RuleConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.kinds import KINDS, kind_named
from cloudseg.scoring.families import RuleFamily
from cloudseg.scoring.steps import STEPS
from cloudseg.tasks import TASKS, task_named
from cloudseg.tasks.base import Task

if TYPE_CHECKING:
    from cloudseg.kinds.base import Kind


def family_for(catalog: Catalog, rule: RuleConfig | None = None, metric: str = "") -> RuleFamily:
    """The family that suits a data set's kind and task, the keys of `rule`, and the metric of this name."""
    steps = [step for name, step in STEPS.items() if getattr(rule, name, False)]
    return catalog.kind.rule_family(catalog, steps, metric)


def family_from(content: dict[str, Any]) -> RuleFamily:
    """The inverse of `RuleFamily.to_dict`."""
    owners: Iterator[Task | Kind] = chain(map(task_named, TASKS), map(kind_named, KINDS))
    for owner in owners:
        if family := owner.stored_family(content):
            return family
    raise KeyError(content["task"])
