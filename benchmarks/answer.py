"""The time from raw files to an answer: `experiment=instant`, beside `experiment=laptop` in the first release."""

import time
from pathlib import Path

import cloudseg
from benchmarks.releases import FIRST, LAST, LAST_VERSION, PROJECT, code_of, trained
from benchmarks.timing import lead_row
from cloudseg.data.finding.layout import discover
from cloudseg.data.groups.assignment import assign_folds
from cloudseg.data.groups.traces import traces_of
from cloudseg.data.sources.source import open_source
from cloudseg.overrides.compose import to_config
from cloudseg.runs.find import find_runs
from cloudseg.system.console import duration, table

_FOLDS = 5
_LAPTOP_EPOCHS = 10
STUDY = [
    *("experiment=instant", "resize=98x140", "downsample=area,stride,nearest,linear,cubic,lanczos,dct"),
    *("folds=10", "trainer.epochs=2", "predict.submit=false"),
]


def _laptop(root: Path, scratch: Path, settings: list[str], epochs: int) -> tuple[float, str]:
    """The seconds for five folds, and a note. One fold is run, and its training counts five times.

    What it shares with other folds counts once, and so does its prediction of the test images, which flatters it.
    """
    settings = ["experiment=laptop", f"trainer.epochs={epochs}", *settings]
    lines = trained(root, scratch / "laptop", settings, code_of(FIRST, scratch))
    of_the_fold = [seconds for seconds, line in lines if line.startswith("fold 0")]
    (run,) = find_runs([scratch / "laptop" / "runs"])
    not_run = sum(row["seconds"] for row in run.folder.fold(0).read_log()) * (_LAPTOP_EPOCHS / epochs - 1)
    fold = of_the_fold[-1] - of_the_fold[0]
    score = f"{run.score:.4f} on fold 0" if epochs == _LAPTOP_EPOCHS else f"scaled from {epochs} epochs"
    return lines[-1][0] - fold + _FOLDS * (fold + not_run), score


def answer(root: Path, scratch: Path, settings: list[str], laptop_epochs: int = _LAPTOP_EPOCHS) -> str:
    laptop, note = _laptop(root, scratch, settings, laptop_epochs)
    rows = [["`experiment=laptop`, as first released", duration(laptop), "1x", note]]
    for name, change in {"`experiment=instant`": [], "a further arm: `loss=bce`": ["loss=bce"]}.items():
        seconds = trained(root, scratch / "instant", ["experiment=instant", "fold=all", *settings, *change])[-1][0]
        score = find_runs([scratch / "instant" / "runs"])[-1].score
        rows.append([name, duration(seconds), f"{laptop / seconds:.0f}x", f"{score:.4f}"])
    return table(["five folds and the submission", "time", "lead", "CV Dice"], rows)


def release(root: Path, scratch: Path, settings: list[str]) -> str:
    """`instant` and a further arm, beside the last release; and what the search for relatives takes of the first."""
    arms = {"`experiment=instant`": [], "a further arm: `loss=bce`": ["loss=bce"]}
    rows, times = [], []
    for name, change in arms.items():
        seconds, scores = [], []
        for version, code in {"last": code_of(LAST, scratch), "now": PROJECT}.items():
            lines = trained(root, scratch / version, ["experiment=instant", "fold=all", *settings, *change], code)
            seconds.append(lines[-1][0])
            scores.append(f"{find_runs([scratch / version / 'runs'])[-1].score:.4f}")
        times.append(seconds[-1])
        rows.append([*lead_row(name, *seconds), " and ".join(scores)])
    search = _search(root, scratch / "search")
    share = f"The search for relatives takes {search:.1f} s, which is 1/{times[0] / search:.0f} of `instant`."
    return table(["five folds and the submission", LAST_VERSION, "now", "lead", "CV Dice"], rows) + f"\n\n{share}"


def _search(root: Path, cache: Path) -> float:
    """The seconds from a catalog to its folds, with an empty cache."""
    config = to_config([f"data.root={root}", f"cache.dir={cache}"])
    layout = discover(config.data)
    source = open_source(layout)
    catalog = source.catalog
    began = time.perf_counter()
    assign_folds(config, layout, catalog, traces_of(catalog, source.images, config.data, cache))
    return time.perf_counter() - began


def study(root: Path, scratch: Path, settings: list[str]) -> str:
    seconds = trained(root, scratch / "study", [*STUDY, "fold=all", *settings])[-1][0]
    return f"`{' '.join(STUDY)}` took {duration(seconds)}.\n\n{cloudseg.compare(scratch / 'study' / 'runs')}"
