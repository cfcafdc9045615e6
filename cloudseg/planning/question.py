"""Planning what is asked of the model: the task, the metric, and which images are held out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cloudseg.config.schema import OBJECT_METRICS, Config
from cloudseg.config.target import Target
from cloudseg.data.groups.kin import Assignment
from cloudseg.planning.fingerprint import Fingerprint
from cloudseg.planning.plan import Plan
from cloudseg.system.errors import counted

_ALL_FOLDS = 5
_PLENTY = 1000
"""With this many images, time limits what is learned, and holding out a fifth costs nothing."""


def flips_for(plan: Plan, data: Fingerprint) -> tuple[bool, bool]:
    """Whether training will mirror images, and whether it will flip them upside down."""
    return bool(plan.value("augment.hflip", not data.has_sides)), bool(plan.value("augment.vflip", not data.has_a_top))


def plan_task(plan: Plan, data: Fingerprint, has_sample: bool) -> Target:
    """The target that the run will have. A competition's preset may have settled it, as typing would."""
    given = plan.given
    has_metric = plan.is_typed("metric") or given.metric != Config().metric
    needs_thresholds = given.rule.relative or given.rule.parts or given.rule.one_object
    task, reason = given.task, None
    if plan.is_typed("task") or task != Config().task or needs_thresholds:
        pass
    elif given.metric.partition(":")[0] in OBJECT_METRICS:
        task, reason = "instances", "The metric counts objects, so they are kept apart."
    elif not has_metric and data.touching > 0.2 and data.objects >= 10 and len(data.classes) == 1:
        task, reason = "instances", f"{data.touching:.0%} of the objects touch, so they are kept apart."
    elif _suits_one_class_a_pixel(data, given.metric if has_metric else None, has_sample):
        task, reason = "multiclass", f"No pixel has two of the {len(data.classes)} classes."
    if reason:
        plan.choose(reason, {"task": task})
    target = Target.of(task)
    if not has_metric and target.task.metric != given.metric:
        plan.choose("That task's usual metric.", {"metric": target.task.metric})
    return target


def _suits_one_class_a_pixel(data: Fingerprint, metric: str | None, has_sample: bool) -> bool:
    """That task makes a class of the background, which a competition's rows and most metrics would not expect."""
    is_exclusive = len(data.classes) > 1 and data.overlap < 0.002
    return is_exclusive and (data.unlabelled < 0.02 or (metric in (None, "iou") and not has_sample))


def plan_folds(plan: Plan, assign: Callable[[Config], Assignment], chooses_count: bool) -> Assignment:
    """Choose what is held out. `assign` gives the folds that some settings lead to."""
    given = plan.given
    found = assign(given)
    catalog = found.catalog
    if found.validation:
        size = counted(found.held_out, catalog.noun)
        plan.choose(f"The data set has its own validation split, of {size}.", {"data.validation": found.validation})
    if found.validation or plan.is_typed("folds") or not chooses_count:
        return found
    labelled = sum(bool(entry.rles) for entry in catalog.entries) or len(catalog)
    wanted = _ALL_FOLDS if len(catalog) >= _PLENTY else int(np.clip(labelled // 3, _ALL_FOLDS, 10))
    # Each fold needs a mask, or its score would say nothing.
    found = assign(replace(given, folds=plan.value("folds", max(2, min(wanted, labelled)))))
    having = f", {labelled:,} of them with a mask" if labelled < len(catalog) else ""
    groups = f" in {counted(len(catalog.members), 'group')}" if len(catalog.members) < len(catalog) else ""
    reason = f"With {counted(len(catalog), catalog.noun)}{groups}{having}, one in {found.count} is held out."
    plan.choose(reason, {"folds": found.count})
    return found
