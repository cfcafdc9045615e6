"""Whether runs can be compared or blended: they need the same held-out images and labels, scoring size and metric.

What else they were trained on does not count.
"""

import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cloudseg.geometry.resize import show_size
from cloudseg.runs.full import cross_validated
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError, some


def check_comparable(runs: Sequence[Run], verb: str) -> None:
    first = runs[0]
    for run in runs[1:]:
        if reason := _difference(first, run, verb):
            alike = shlex.join(str(each.path) for each in runs if not _difference(runs[-1], each, verb))
            more = " To train on more images and hold out the same, use data.extra." * (
                len(first.folds) != len(run.folds)
            )
            raise CloudsegError(
                f"Cannot {verb} {first.path} and {run.path}: {reason}.{more} "
                f"Name only runs with the same held-out images, scoring size and metric, such as: {alike}"
            )


def can_compare(first: Run, second: Run) -> bool:
    return not _difference(first, second)


def can_blend(runs: Sequence[Run]) -> bool:
    """Whether these runs have predicted some of the same held-out images."""
    scored = [found for run in runs if (found := cross_validated(run))]
    if len(scored) < len(runs) or any(_difference(scored[0], run, "blend") for run in scored):
        return False
    return bool(set.intersection(*(set(run.finished_folds) for run in scored)))


def largest_comparable(
    runs: Sequence[Run], including: Run | None = None, verb: str = "compare"
) -> tuple[list[Run], list[str]]:
    """The most runs that can be compared with each other, and a note for each reason that others were left out."""
    kept = max(
        ([run for run in runs if not _difference(first, run, verb)] for first in ([including] if including else runs)),
        key=len,
    )
    if len(kept) == 1:  # Nothing would be compared.
        check_comparable(runs, verb)
    reasons: dict[str, list[Path]] = {}
    for run in runs:
        if reason := _difference(kept[0], run, verb):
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


def _difference(first: Run, second: Run, verb: str = "compare") -> str | None:
    same_data = (first.data_hash, first.split_hash) == (second.data_hash, second.split_hash)
    if not same_data and not _hold_out_the_same(first, second):
        if first.data_hash != second.data_hash:
            return "their data differ (other images or labels)"
        counts = first.fold_count, second.fold_count
        return "their folds differ" + (f" ({counts[0]} and {counts[1]} of them)" if counts[0] != counts[1] else "")
    sizes = [show_size(each.config.data.scoring_size) for each in (first, second)]
    if sizes[0] != sizes[1]:
        return f"their scoring sizes differ ({' and '.join(sizes)})"
    if not first.config.data.target.has_task_of(second.config.data.target) and verb == "blend":
        return f"their tasks differ ({first.config.task} and {second.config.task})"
    objects = {run.contents.get("objects") or run.contents.get("metric.objects") for run in (first, second)}
    if same_data and len(objects - {None}) > 1:
        return "their labels are divided into other objects"
    if first.config.metric != second.config.metric:
        return f"their metrics differ ({first.config.metric} and {second.config.metric})"
    if first.contents.get("metric.code") != second.contents.get("metric.code"):
        return f"the file of their metric, {first.config.metric}, was edited between them"
    return None


def shared_folds(folds: Sequence[Sequence[int]], verb: str) -> list[int]:
    """The folds that are in every list."""
    shared = sorted(set(folds[0]).intersection(*folds))
    if not shared:
        raise CloudsegError(f"Cannot {verb} runs whose trained folds differ entirely. Train one fold in all of them.")
    return shared
