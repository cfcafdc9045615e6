"""Whether runs can be compared or blended: they need the same held-out images and labels, scoring size and metric.

What else they were trained on does not count.
"""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cloudseg.geometry.resize import show_size
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError, some


class Purpose(NamedTuple):
    """What runs are brought together for."""

    verb: str
    """What messages call it."""
    needs_one_task: bool = False


COMPARE = Purpose("compare")
BLEND = Purpose("blend", needs_one_task=True)


def check_comparable(runs: Sequence[Run], purpose: Purpose = COMPARE) -> None:
    first = runs[0]
    for run in runs[1:]:
        if reason := _difference(first, run, purpose):
            alike = shlex.join(str(each.path) for each in runs if not _difference(runs[-1], each, purpose))
            same_count = len(first.folds) == len(run.folds)
            more = "" if same_count else " To train on more images and hold out the same, use data.extra."
            raise CloudsegError(
                f"Cannot {purpose.verb} {first.path} and {run.path}: {reason}.{more} "
                f"Name only runs with the same held-out images, scoring size and metric, such as: {alike}"
            )


def can_compare(first: Run, second: Run) -> bool:
    return not _difference(first, second)


def can_blend(runs: Sequence[Run]) -> bool:
    """Whether these runs have predicted some of the same held-out images."""
    scored = [found for run in runs if (found := run.cross_validated)]
    if len(scored) < len(runs) or any(_difference(scored[0], run, BLEND) for run in scored):
        return False
    return bool(set.intersection(*(set(run.finished_folds) for run in scored)))


def largest_comparable(
    runs: Sequence[Run], including: Run | None = None, purpose: Purpose = COMPARE
) -> tuple[list[Run], list[str]]:
    """The most runs that can be compared with each other, and a note for each reason that others were left out."""
    kept = max(
        (
            [run for run in runs if not _difference(first, run, purpose)]
            for first in ([including] if including else runs)
        ),
        key=len,
    )
    if len(kept) == 1:  # Nothing would be compared.
        check_comparable(runs, purpose)
    reasons: dict[str, list[Path]] = {}
    for run in runs:
        if reason := _difference(kept[0], run, purpose):
            reasons.setdefault(reason, []).append(run.path)
    return kept, [f"Left out, since {reason}: {some(paths)}." for reason, paths in reasons.items()]


def _hold_out_the_same(first: Run, second: Run) -> bool:
    """Whether the folds that both runs have finished hold the same images and labels, in the same order."""
    folds = list(set(first.finished_folds) & set(second.finished_folds))
    rows = [run.held_out_rows(folds) for run in (first, second)]
    if not len(rows[0]) or not np.array_equal(first.folds[rows[0]], second.folds[rows[1]]):
        return False
    ours, theirs = first.catalog.take(rows[0]), second.catalog.take(rows[1])
    both_have_objects = all(any(entry.objects for entry in each.entries) for each in (ours, theirs))
    return ours.digest == theirs.digest and (not both_have_objects or ours.objects_digest == theirs.objects_digest)


def _difference(first: Run, second: Run, purpose: Purpose = COMPARE) -> str | None:
    ours, theirs = first.identity, second.identity
    same_data = (ours.data_hash, ours.split_hash) == (theirs.data_hash, theirs.split_hash)
    if not same_data and not _hold_out_the_same(first, second):
        if ours.data_hash != theirs.data_hash:
            return "their data differ (other images or labels)"
        counts = first.fold_count, second.fold_count
        return "their folds differ" + (f" ({counts[0]} and {counts[1]} of them)" if counts[0] != counts[1] else "")
    sizes = [show_size(each.config.data.scoring_size) for each in (first, second)]
    if sizes[0] != sizes[1]:
        return f"their scoring sizes differ ({' and '.join(sizes)})"
    if purpose.needs_one_task and first.config.task != second.config.task:
        return f"their tasks differ ({first.config.task} and {second.config.task})"
    objects = {each.contents.objects or each.contents.metric_objects for each in (ours, theirs)}
    if same_data and len(objects - {None}) > 1:
        return "their labels are divided into other objects"
    if first.config.metric != second.config.metric:
        return f"their metrics differ ({first.config.metric} and {second.config.metric})"
    if ours.contents.code.get("metric") != theirs.contents.code.get("metric"):
        return f"the file of their metric, {first.config.metric}, was edited between them"
    return None


def shared_folds(folds: Sequence[Sequence[int]], purpose: Purpose = COMPARE) -> list[int]:
    """The folds that are in every list."""
    shared = sorted(set(folds[0]).intersection(*folds))
    if not shared:
        raise CloudsegError(
            f"Cannot {purpose.verb} runs whose trained folds differ entirely. Train one fold in all of them."
        )
    return shared
