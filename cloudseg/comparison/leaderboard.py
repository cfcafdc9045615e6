"""`cloudseg runs`: every run in a folder, best first. It reads only each run's small files, so it is quick."""

import os
import textwrap
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cloudseg.added.names import name_added_data
from cloudseg.comparison.experiment import experiment_of
from cloudseg.config.overrides import spelt
from cloudseg.geometry.resize import show_size
from cloudseg.runs.comparable import can_compare
from cloudseg.runs.find import paths_of
from cloudseg.runs.names import run_folders
from cloudseg.runs.run import Run
from cloudseg.scoring.summary import Summary
from cloudseg.system.errors import CloudsegError, counted, printable
from cloudseg.system.files import Damaged

if TYPE_CHECKING:
    import pandas as pd

WIDEST = 100
_NAME_WIDTH = 16
_APART = "\0"
"""It stands before the hashes in a group's key, until the group is named."""
_AGES = ((86400, "d"), (3600, "h"), (60, "min"))
_VAGUE = ("name", "mode", "size", "head", "code", "custom", "weights", "bce", "dice", "scale")
"""A key is shown by its last word, unless that is one of these."""


@dataclass
class Standing:
    """One run's line."""

    path: str
    hash: str = ""
    name: str | None = None
    score: float | None = None
    standard_error: float | None = None
    metric: str | None = None
    folds_done: list[int] = field(default_factory=list)
    folds: int = 0
    minutes: float = 0.0
    created: float = 0.0
    status: str = "damaged"
    """One of damaged, scored, unfinished, failed, dropped, or full for a finished run of `fold=full`."""
    error: str | None = None
    group: str = "Damaged runs"
    """Runs can be compared only within a group."""
    data: str = ""
    """The data set's folder, or its competition."""
    split: str | None = None
    """The fixed split that was held out in place of folds, if any."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Its values of the keys that differ within its group."""


def _standing(path: Path) -> Standing:
    try:
        run = Run(path)
        config = run.config
        summary = run.folder.summary
        folds = list(map(run.folder.fold, run.folder.started))
        failure = next(filter(None, (fold.failure or fold.final.failure for fold in folds if not fold.finished)), None)
        count = 1 if config.data.validation else run.fold_count
    except CloudsegError as error:
        return Standing(str(path), hash=path.name[-10:], error=str(error))
    seconds = 0.0
    for fold in folds:
        with suppress(Damaged):
            seconds += sum(row["seconds"] for row in fold.read_log())
    identity = run.identity
    size = show_size(config.data.scoring_size)
    return Standing(
        path=str(path),
        hash=identity.hash[:10],
        name=run.name,
        score=summary.score if summary else None,
        standard_error=summary.standard_error if summary else None,
        metric=config.metric,
        folds_done=run.finished_folds,
        folds=count,
        minutes=seconds / 60,
        created=identity.created,
        status="failed" if failure else _status(run, len(folds), summary),
        error=failure,
        group=f"{config.metric} at {size} size{_APART}{identity.data_hash}{identity.split_hash}",
        data=config.data.title,
        split=config.data.validation,
        settings=experiment_of(run),
    )


def _status(run: Run, started: int, summary: Summary | None) -> str:
    if run.folder.cuts:
        return "cut short"
    if summary and summary.unrelated:
        return "flattered"
    if not run.holds_out and run.folder.finished:
        return "full"
    if run.dropped:
        return "dropped"
    return "scored" if summary and len(summary.folds) == started else "unfinished"


def standings(folder: str | os.PathLike[str]) -> list[Standing]:
    """Best first. Runs without a score come last."""
    found = [_standing(path) for top in paths_of([folder]) for path in run_folders(top)]
    if not found:
        raise CloudsegError(f"{folder} holds no runs. Give a folder that `cloudseg train` wrote to.")
    name_added_data([each.settings for each in found])
    _join_comparable_groups(found)
    _name_groups(found)
    for members in _groups(found).values():
        flat = [_flattened(each.settings) for each in members]
        keys = dict.fromkeys(key for settings in flat for key in settings)
        differing = [key for key in keys if any(each.get(key) != flat[0].get(key) for each in flat)]
        for standing, settings in zip(members, flat):
            standing.settings = {key: settings.get(key) for key in differing}
    return sorted(found, key=lambda each: (each.score is None, -(each.score or 0), each.created))


def _join_comparable_groups(found: Sequence[Standing]) -> None:
    """Move runs into a larger group that has other data, if they hold out the same images and labels as it does."""
    leads: dict[str, Run] = {}
    for title, members in _groups([each for each in found if each.score is not None]).items():
        with suppress(CloudsegError):
            lead = Run(max(members, key=lambda each: len(each.folds_done)).path)
            alike = next((name for name, other in leads.items() if can_compare(other, lead)), title)
            leads.setdefault(alike, lead)
            for standing in found:
                standing.group = alike if standing.group == title else standing.group


def _name_groups(found: Sequence[Standing]) -> None:
    """Give each group the name of its data. Groups that would share a name are numbered, the oldest first."""
    seen = Counter[str]()
    for key, members in sorted(_groups(found).items(), key=lambda item: min(each.created for each in item[1])):
        if _APART in key:
            title = f"{min(members, key=lambda each: each.created).data}, {key.partition(_APART)[0]}"
            seen[title] += 1
            for each in members:
                each.group = title if seen[title] == 1 else f"{title} ({seen[title]}: other labels or held-out images)"


def _flattened(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings, with a key for each of a model's or a loss's arguments."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= {f"{key}.{name}": item for name, item in value.items()} if isinstance(value, dict) else {key: value}
    return flat


def _groups(found: Sequence[Standing]) -> dict[str, list[Standing]]:
    groups = defaultdict(list)
    for standing in found:
        groups[standing.group].append(standing)
    return dict(sorted(groups.items(), key=lambda item: -len(item[1])))


def leaderboard(folder: str | os.PathLike[str] = "runs") -> "pd.DataFrame":
    """A row for each run, best first, with a column for each key in which runs differ.

    Args:
        folder: the runs at any depth below it are listed.
    """
    import pandas as pd

    rows = [asdict(each) for each in standings(folder)]
    return pd.DataFrame([row | row["settings"] for row in rows]).drop(columns="settings")


def show(found: Sequence[Standing], width: int) -> str:
    """The leaderboard as text that is at most `width` wide."""
    return "\n\n".join(_show_group(title, members, width) for title, members in _groups(found).items())


def _show_group(title: str, members: Sequence[Standing], width: int) -> str:
    keys = list(members[0].settings)
    ends = Counter(key.rpartition(".")[2] for key in keys)
    short = {key: end if ends[end := key.rpartition(".")[2]] == 1 and end not in _VAGUE else key for key in keys}
    usual: dict[str, str] = {}
    for key in keys:  # A value that most runs have is said once, below.
        value, count = Counter(_value(each.settings[key]) for each in members).most_common(1)[0]
        usual |= {key: value} if 2 * count > len(members) else {}

    rows = [["score", "+-", "run", "folds", "min", "age"], *map(_cells, members)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    tails = ["settings" if keys else ""]
    for each in members:
        own = [
            f"{short[key]}={_value(value)}" for key, value in each.settings.items() if _value(value) != usual.get(key)
        ]
        state = [] if each.status == "scored" else [f"[{each.status}{': ' + each.error[:120] if each.error else ''}]"]
        tails.append(" ".join([*state, *own]))
    lines = _wrapped(f"{counted(len(members), 'run')}: {title}", width)
    for cells, tail in zip(rows, tails):
        start = "  ".join(
            cell.ljust(n) if at == 2 else cell.rjust(n) for at, (cell, n) in enumerate(zip(cells, widths))
        )
        parts = _wrapped(tail, max(width - len(start) - 2, 16)) or [""]
        lines += [f"{start}  {parts[0]}".rstrip(), *(" " * (len(start) + 2) + part for part in parts[1:])]
    if usual:
        lines += _wrapped("Unless shown: " + " ".join(f"{key}={value}" for key, value in usual.items()), width)
    if len({tuple(each.folds_done) for each in members if each.score is not None}) > 1:
        lines += _wrapped("Scores from other folds are from other images. `cloudseg compare` pairs them.", width)
    return "\n".join(lines)


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(printable(text), width, break_on_hyphens=False)


def _value(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else value if isinstance(value, str) else spelt(value)


def _cells(standing: Standing) -> list[str]:
    name = " ".join(printable(standing.name or "").split())
    name = name if len(name) <= _NAME_WIDTH else name[: _NAME_WIDTH - 2] + ".."
    age = time.time() - standing.created
    return [
        "-" if standing.score is None else f"{standing.score:.4f}",
        f"{standing.standard_error:.4f}" if standing.standard_error else "-",
        f"{standing.hash[:6]} {name}".rstrip(),
        "-"
        if standing.status == "full"
        else "split"
        if standing.split
        else f"{len(standing.folds_done)}/{standing.folds}",
        f"{standing.minutes:.1f}",
        next((f"{age // unit:.0f}{sign}" for unit, sign in _AGES if age >= unit), "now") if standing.created else "-",
    ]
