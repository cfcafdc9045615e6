"""Planning what is asked of the model: the task, the metric, and which images are held out."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from cloudseg.config.schema import OBJECT_METRICS, Config
from cloudseg.config.target import Target
from cloudseg.data.catalog import Catalog
from cloudseg.data.related.groups import MOST_COPIES
from cloudseg.data.related.search import Related
from cloudseg.planning.fingerprint import Fingerprint
from cloudseg.planning.plan import Plan
from cloudseg.system.errors import counted

_ALL_FOLDS = 5
_PLENTY = 1000
"""With this many images, time limits what is learned, and holding out a fifth costs nothing."""


class Split(NamedTuple):
    """What is known of how the images may be divided."""

    catalog: Catalog
    """With the groups that the settings give."""
    validation: np.ndarray
    """For each image, whether it is in the data set's own validation split."""
    related: Related


def plan_task(plan: Plan, data: Fingerprint, has_sample: bool) -> Target:
    """The target that the run will have. A competition's preset may have settled it, as typing would."""
    given, neutral = plan.given, Config()
    has_metric = plan.is_typed("metric") or given.metric != neutral.metric
    needs_thresholds = given.rule.relative or given.rule.parts or given.rule.one_object
    target = given.data.target
    if plan.is_typed("task") or not target.independent_classes or needs_thresholds:
        reason = None
    elif given.metric.partition(":")[0] in OBJECT_METRICS:
        target, reason = Target(separates_objects=True), "The metric counts objects, so they are kept apart."
    elif not has_metric and data.touching > 0.2 and data.objects >= 10 and len(data.classes) == 1:
        target, reason = (
            Target(separates_objects=True),
            f"{data.touching:.0%} of the objects touch, so they are kept apart.",
        )
    elif _suits_one_class_a_pixel(data, given.metric if has_metric else None, has_sample):
        target, reason = Target(exclusive=True), f"No pixel has two of the {len(data.classes)} classes."
    else:
        reason = None
    if reason:
        plan.choose(reason, {"task": target.task})
    if not (has_metric or target.independent_classes):
        plan.choose("That task's usual metric.", {"metric": "iou" if target.exclusive else "object_ap"})
    return target


def _suits_one_class_a_pixel(data: Fingerprint, metric: str | None, has_sample: bool) -> bool:
    """That task makes a class of the background, which a competition's rows and most metrics would not expect."""
    is_exclusive = len(data.classes) > 1 and data.overlap < 0.002
    return is_exclusive and (data.unlabelled < 0.02 or (metric in (None, "iou") and not has_sample))


def plan_folds(plan: Plan, split: Split) -> int:
    """Choose what is held out. Returns how many folds could be trained."""
    given = plan.given
    images = len(split.catalog)
    if given.data.validation:
        return 1
    if given.data.folds_file:
        return given.folds
    bonds = [bond.rows for bond in (*split.related.by_name, *split.related.by_pixels)]
    is_free = not any(map(plan.is_typed, ("folds", "fold", "data.validation", "data.groups")))
    own = int(split.validation.sum())
    if is_free and 3 <= own <= images / 3:
        divided = {row for rows in bonds if not split.validation[rows].all() for row in rows if split.validation[row]}
        if len(divided) <= 0.1 * own * split.related.compared / images:
            plan.choose(f"The data set has its own validation split, of {own:,} images.", {"data.validation": "val"})
            return 1
    units = len(split.catalog.members)
    related = len({row for rows in bonds for row in rows})
    if related >= 0.02 * split.related.compared:
        units = min([units, *_groups_by_name(split), *_whole_groups(split)])
        reason = next(bond.reason for bond in (*split.related.by_name, *split.related.by_pixels))
        plan.choose(f"Some {split.catalog.noun}s {reason}, so they share a fold.", {"data.groups": "auto"})
    else:
        plan.choose(f"Hardly any {split.catalog.noun}s are related.", {"data.groups": "none"})
    labelled = sum(bool(entry.rles) for entry in split.catalog.entries) or images
    folds = _ALL_FOLDS if images >= _PLENTY else int(np.clip(labelled // 3, _ALL_FOLDS, 10))
    folds = max(2, min(folds, units, labelled))  # Each fold needs a mask, or its score would say nothing.
    having = f", {labelled:,} of them with a mask" if labelled < images else ""
    plan.choose(f"With {counted(images, split.catalog.noun)}{having}, one in {folds} is held out.", {"folds": folds})
    return int(plan.value("folds", folds))


def _whole_groups(split: Split) -> list[int]:
    """How many groups there are if no related images are parted, unless one is so large that it has to be cut."""
    pairs = [(bond.rows[0], row) for bond in (*split.related.by_name, *split.related.by_pixels) for row in bond.rows]
    links = coo_matrix((np.ones(len(pairs)), tuple(np.transpose(pairs))), shape=(len(split.catalog),) * 2)
    sizes = np.bincount(connected_components(links, directed=False)[1])
    return [len(sizes)] if sizes.max() <= MOST_COPIES else []


def _groups_by_name(split: Split) -> list[int]:
    """How many groups each kind of name gives."""
    joined: dict[str, int] = {}
    for rows, reason in split.related.by_name:
        joined[reason] = joined.get(reason, 0) + len(rows) - 1
    return [len(split.catalog) - count for count in joined.values()]
