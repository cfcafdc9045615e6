"""Planning what is asked of the model: the task, the metric, and which images are held out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cloudseg.config.schema import Config, is_of_objects
from cloudseg.config.target import Target
from cloudseg.data.groups.kin import Assignment
from cloudseg.planning.fingerprint import Fingerprint
from cloudseg.planning.plan import Plan
from cloudseg.system.errors import counted

_TOUCHING = 0.2
CROWD = 10
ALL_FOLDS = 5
_PLENTY = 1000
"""With this many images, time limits what is learned, and holding out a fifth costs nothing."""


def plan_tasks(plan: Plan, data: Fingerprint, has_sample: bool) -> list[tuple[Plan, Target]]:
    """A fork of the plan for each task. A competition's preset may have settled the task, as typing would."""
    given, forks = plan.given, []
    for task, reason in _tasks(plan, data, has_sample):
        fork, target = plan.fork(), Target.of(task)
        if reason:
            fork.choose(reason, {"task": task})
        if not _has_metric(plan) and target.task.metric != given.metric:
            fork.choose("That task's usual metric.", {"metric": target.task.metric})
        forks.append((fork, target))
    return forks


def _has_metric(plan: Plan) -> bool:
    return plan.is_typed("metric") or plan.given.metric != Config().metric


def _tasks(plan: Plan, data: Fingerprint, has_sample: bool) -> list[tuple[str, str | None]]:
    """The likelier comes first. Each has a reason, unless it is as given."""
    given, has_metric = plan.given, _has_metric(plan)
    needs_thresholds = given.rule.relative or given.rule.parts or given.rule.one_object
    if plan.is_typed("task") or given.task != Config().task or needs_thresholds:
        return [(given.task, None)]
    if is_of_objects(given.metric):
        return _tasks_for_objects(data, given.task)
    is_crowd = data.touching > _TOUCHING and data.objects >= CROWD
    if not has_metric and len(data.classes) == 1 and (is_crowd or (data.tangled > _TOUCHING and data.objects > 1)):
        return _tasks_for_objects(data, given.task)[:1]
    if not has_metric and max(data.touching, data.tangled) > _TOUCHING:
        plan.note("Many labelled objects touch or overlap. To find and score each one, add metric=mask_ap:all.")
    if _suits_one_class_a_pixel(data, given.metric if has_metric else None, has_sample):
        return [("multiclass", f"No pixel has two of the {len(data.classes)} classes.")]
    return [(given.task, None)]


def _tasks_for_objects(data: Fingerprint, plain: str) -> list[tuple[str, str | None]]:
    """Masks are learned soonest, then cores, then outlines. Cores cannot join parts, and they merge large objects."""
    if data.tangled > _TOUCHING:
        how = "overlap" if data.overlapping > data.in_parts else "lie in several parts"
        return [("objects", f"{data.tangled:.0%} of the objects {how}, so each pixel learns its object's outline.")]
    touch = f"{data.touching:.0%} of the objects touch"
    as_parts = plain, f"{touch}, so each part of a mask is taken for one."
    if data.objects >= CROWD and len(data.classes) == 1:
        return [("instances", f"{touch}, so a watershed keeps them apart."), *[as_parts] * (data.touching <= _TOUCHING)]
    outlines = "objects", f"{touch}, so each pixel learns its object's outline."
    return [outlines] if data.touching > _TOUCHING else [as_parts, outlines]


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
    wanted = ALL_FOLDS if len(catalog) >= _PLENTY else int(np.clip(labelled // 3, ALL_FOLDS, 10))
    wanted = plan.start.folds if plan.start else wanted
    # Each fold needs a mask, or its score would say nothing.
    found = assign(replace(given, folds=plan.value("folds", max(2, min(wanted, labelled)))))
    having = f", {labelled:,} of them with a mask" if labelled < len(catalog) else ""
    groups = f" in {counted(len(catalog.members), 'group')}" if len(catalog.members) < len(catalog) else ""
    reason = f"With {counted(len(catalog), catalog.noun)}{groups}{having}, one in {found.count} is held out."
    plan.choose(reason, {"folds": found.count})
    return found
