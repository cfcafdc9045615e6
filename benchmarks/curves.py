"""The score against the minutes, and how much sooner `experiment=auto` reaches the last release's five-minute score."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure

from benchmarks import rivals
from benchmarks.attempts import Attempt, Attempts
from benchmarks.releases import LAST_VERSION
from benchmarks.sets import MINUTES
from cloudseg.system.console import table

NAMES = "kvasir", "drive", "monuseg", "potholes", "pennfudan", "facades"
_WITHIN = 0.005
_RIVAL_LIMITS = 1, MINUTES
_PLAIN = {"kvasir": "192", "drive": "0"}
"""A set of large objects and one of thin ones, with the side that the script resizes them to."""
_LIGHTLY = {"kvasir": 154}

Curves = dict[str, list[Attempt]]


def _plain(attempts: Attempts, name: str, minutes: float) -> Attempt | None:
    setup = rivals.Setup("smp", name, None, _PLAIN[name])
    return attempts.kept(
        f"{name} smp {minutes:g}", partial(rivals.score, setup, attempts.root(name), Path(sys.executable), minutes)
    )


def _lightly(attempts: Attempts, name: str, minutes: float) -> Attempt | None:
    def measure(folder: Path) -> Attempt:
        python = rivals.python_of("lightly", attempts.folder.with_name("environments"))
        rivals.save_dinov2(folder)
        setup = rivals.Setup("lightly", name, _LIGHTLY[name], str(_LIGHTLY[name]))
        return rivals.score(setup, attempts.root(name), python, minutes, folder)

    return attempts.kept(f"{name} lightly {minutes:g}", measure)


def _curves(attempts: Attempts, name: str) -> Curves:
    """Two and a half minutes are tried only where less has not been enough."""
    ours = [attempts.today(name, minutes) for minutes in (1, 1.6, MINUTES)]
    released = attempts.released(name, MINUTES)
    if released and not lead_of(list(filter(None, ours[:2])), released):
        ours.insert(2, attempts.today(name, 2.5))
    found = {
        "experiment=auto": ours,
        f"that of {LAST_VERSION}": [released],
        "a plain U-Net script": [_plain(attempts, name, minutes) for minutes in _RIVAL_LIMITS if name in _PLAIN],
        "LightlyTrain": [_lightly(attempts, name, minutes) for minutes in _RIVAL_LIMITS if name in _LIGHTLY],
    }
    return {label: list(filter(None, each)) for label, each in found.items()}


def _draw(found: dict[str, Curves], path: Path) -> None:
    figure = Figure(figsize=(9, 5), layout="constrained")
    for place, (name, own) in enumerate(found.items(), 1):
        axes = figure.add_subplot(2, 3, place, title=name, xlabel="minutes", ylabel="Dice", xlim=(0, MINUTES + 1))
        for label, curve in own.items():
            minutes, scores = [each.minutes for each in curve], [each.score for each in curve]
            axes.plot(minutes, scores, marker="o", label=label if place == 1 else None)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, metadata={"Creator": None, "Date": None})


def lead_of(ours: Sequence[Attempt], released: Attempt) -> float | None:
    """How many times sooner the shortest command came within reach of the release's score. None if none did."""
    reached = [each.minutes for each in ours if each.score >= released.score - _WITHIN]
    return released.minutes / min(reached) if reached else None


def curves(attempts: Attempts, chart: Path) -> str:
    found = {name: _curves(attempts, name) for name in attempts.found(NAMES)}
    _draw(found, chart)
    rows, leads = [], []
    for name, own in found.items():
        ours, (released,), *others = own.values()
        leads.append(lead := lead_of(ours, released))
        scores = ("; ".join(map(str, each)) for each in (ours, [released], *others))
        rows.append([name, *scores, f"{lead:.1f}x" if lead else "not reached"])
    reached = list(filter(None, leads))
    mean = (
        f"{geometric_mean(reached):.1f}x over the {len(reached)} of {len(leads)} that reach it" if reached else "none"
    )
    header = ["data", "auto", LAST_VERSION, "a plain script", "LightlyTrain", "sooner by"]
    return table(header, rows) + f"\n\nGeometric mean: {mean}."
