"""Whether runs can be compared or blended: they need the same data, folds, scoring size and metric."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from cloudseg.geometry.resize import show_size
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError, some


def check_comparable(runs: Sequence[Run], verb: str) -> None:
    first = runs[0]
    for run in runs[1:]:
        if reason := _difference(first, run, verb):
            alike = shlex.join(str(each.path) for each in runs if not _difference(runs[-1], each, verb))
            raise CloudsegError(
                f"Cannot {verb} {first.path} and {run.path}: {reason}. "
                f"Name only runs with the same data, folds, scoring size and metric, such as: {alike}"
            )


def can_blend(runs: Sequence[Run]) -> bool:
    """Whether these runs have predicted some of the same held-out images. One run always has."""
    alike = not any(_difference(runs[0], run, "blend") for run in runs)
    return len(runs) == 1 or (alike and bool(set.intersection(*(set(run.finished_folds) for run in runs))))


def largest_comparable(runs: Sequence[Run], including: Run | None = None) -> tuple[list[Run], list[str]]:
    """The most runs that can be compared with each other, and a note for each reason that others were left out."""
    kept = max(
        ([run for run in runs if not _difference(first, run)] for first in ([including] if including else runs)),
        key=len,
    )
    if len(kept) == 1:  # Nothing would be compared.
        check_comparable(runs, "compare")
    reasons: dict[str, list[Path]] = {}
    for run in runs:
        if reason := _difference(kept[0], run):
            reasons.setdefault(reason, []).append(run.path)
    return kept, [f"Left out, since {reason}: {some(paths)}." for reason, paths in reasons.items()]


def _difference(first: Run, second: Run, verb: str = "compare") -> str | None:
    if first.data_hash != second.data_hash:
        return "their data differ (other images or labels)"
    if first.split_hash != second.split_hash:
        counts = first.fold_count, second.fold_count
        return "their folds differ" + (f" ({counts[0]} and {counts[1]} of them)" if counts[0] != counts[1] else "")
    sizes = [show_size(each.config.data.scoring_size) for each in (first, second)]
    if sizes[0] != sizes[1]:
        return f"their scoring sizes differ ({' and '.join(sizes)})"
    if first.config.task != second.config.task and verb == "blend":
        return f"their tasks differ ({first.config.task} and {second.config.task})"
    if len({run.contents.get("objects") or run.contents.get("metric.objects") for run in (first, second)} - {None}) > 1:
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
