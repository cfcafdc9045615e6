"""Whether the planner's constants hold on data that they were not chosen on. Test images are never read.

Each set's plan is trained as it is, and again with one constant changed. Then each set is left out in turn: the value
that does best on the others is applied to it. A change is worth making if that gains.
"""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmarks.sets import SETS
from benchmarks.whole import CLOUDSEG
from cloudseg.runs.run import Run
from cloudseg.system.console import table

_SHORTENED = {
    "trainer.epochs": "14",
    "trainer.max_minutes": "null",
    "trainer.final_stretch": "0",
    "predict.submit": "false",
}
"""A five-minute plan has about 40 epochs. A fixed number makes the arms alike, whatever the machine does meanwhile."""
_CAUTIONS = 0, 1, 2, 3
PLANNED = "as planned"

Arm = tuple[str, str, str]
"""A set, a constant and its value."""


def _plan(given: Sequence[str], kept: Path) -> dict[str, str]:
    """The settings that `inspect` offers for pasting. Its output is kept, since a plan follows the machine's speed."""
    if not kept.exists():
        command = [*CLOUDSEG, "inspect", "experiment=auto", *given, f"output={kept.with_suffix('')}"]
        kept.write_bytes(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    lines = kept.read_text().splitlines()
    pasted = lines[next(row for row, line in enumerate(lines) if "in place of experiment=auto" in line) + 1]
    return dict(each.split("=", 1) for each in shlex.split(pasted))


def _changes(plan: dict[str, str]) -> dict[tuple[str, str], dict[str, object]]:
    """The settings to change, for each constant and value."""
    recipe, rate = "frozen" if "backbone.stored" in plan else "CNN", float(plan["trainer.lr"])
    changes: dict[tuple[str, str], dict[str, object]] = {
        (f"{recipe}: rate", "half"): {"trainer.lr": rate / 2},
        (f"{recipe}: rate", "twice"): {"trainer.lr": rate * 2},
        (f"{recipe}: loss", "Lovász"): {"loss.bce": 0.5, "loss.dice": 0, "loss.lovasz": 0.5},
    }
    if plan.get("trainer.optimizer") == "soap":
        changes[f"{recipe}: optimiser", "AdamW"] = {"trainer.optimizer": "adamw"}
    if "augment.cutmix" in plan:
        changes[f"{recipe}: CutMix", "none"] = {"augment.cutmix": 0}
    return changes


def _train(settings: Sequence[str], output: Path) -> Run:
    command = [*CLOUDSEG, "train", *settings, f"output={output}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env={**os.environ, "OMP_NUM_THREADS": "1"})
    run = Run(next(output.glob("*/run.json")).parent)
    print(f"| {output.name} | {run.score:.4f}", file=sys.stderr, flush=True)
    return run


def left_out_gains(gains: pd.DataFrame) -> pd.Series:
    """`gains` has a row for each set and a column for each value. Each set gets the value that the others favour."""
    return pd.Series({name: own[gains.drop(name).mean().idxmax()] for name, own in gains.iterrows()})


def _table(scores: dict[Arm, float]) -> str:
    rows = []
    for constant, found in pd.Series(scores).drop(PLANNED, level=1).groupby(level=1):
        own = found.droplevel(1).unstack()
        gains = own.sub([scores[name, PLANNED, PLANNED] for name in own.index], axis=0)
        means = ", ".join(f"{value} {gain:+.3f}" for value, gain in gains.mean().items())
        gains.insert(0, PLANNED, 0.0)
        rows.append([constant, str(len(gains)), means, f"{left_out_gains(gains).mean():+.3f}" if len(own) > 1 else "-"])
    return table(["constant", "sets", "mean gain of other values", "gain on the set left out"], rows)


def constants(sets: Path, folder: Path) -> str:
    """The runs stay in `folder`, so that the same command goes on where it stopped."""
    arms = dict[Arm, list[str]]()
    for name in (name for name in SETS if (sets / name).is_dir()):
        labels = [each for each in SETS[name].settings.split() if not each.startswith(("data.test=", "fold="))]
        given = [f"data.root={SETS[name].root(sets / name, folder)}", *labels, f"cache.dir={folder / 'cache'}"]
        plan = _plan(given, folder / f"{name}-plan.txt") | _SHORTENED
        for change, values in {(PLANNED, PLANNED): {}, **_changes(plan)}.items():
            arms[(name, *change)] = [*given, *(f"{key}={value}" for key, value in (plan | values).items())]
    order = sorted(arms, key=lambda arm: arm[1] != PLANNED)  # These fill the cache for the others.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        trained = pool.map(
            lambda arm: _train(arms[arm], folder / re.sub(r"\W+", "-", "-".join(arm), flags=re.ASCII)), order
        )
        runs = dict(zip(order, trained))
    scores = {arm: run.scores(run.scored_folds) for arm, run in runs.items()}
    for (name, constant, _), planned in list(scores.items()):
        for caution in _CAUTIONS if constant == PLANNED else ():
            scores[name, "rule.caution", str(caution)] = replace(planned, caution=caution)
    return _table({arm: each.score for arm, each in scores.items()})
