"""The time from raw files to an answer: `experiment=instant`, beside `experiment=laptop` in the first release."""

import io
import os
import subprocess
import tarfile
import time
from pathlib import Path

import cloudseg
from benchmarks.whole import CLOUDSEG
from cloudseg.runs.find import find_runs
from cloudseg.system.console import duration, table

RELEASE = "48d2839"
PROJECT = Path(__file__).parents[1]
_FOLDS = 5
_LAPTOP_EPOCHS = 10
STUDY = [
    *("experiment=instant", "resize=98x140", "downsample=stride,area,linear"),
    *("folds=20", "seed=0,1", "trainer.jobs=2"),
]


def _timed(root: Path, folder: Path, settings: list[str], code: Path = PROJECT) -> list[tuple[float, str]]:
    """Run `train -m` from the package in `code`. Returns each line that it prints with its time, and then its end."""
    places = [f"data.root={root.absolute()}", f"cache.dir={folder / 'cache'}", f"output={folder / 'runs'}"]
    sweep = ["-m"] if any("," in each for each in settings) else []
    environment = os.environ | {"PYTHONPATH": str(code)}
    began = time.perf_counter()
    command = [*CLOUDSEG, "train", *sweep, *places, *settings]
    with subprocess.Popen(command, cwd=code, env=environment, stdout=subprocess.PIPE, text=True) as process:
        lines = [(time.perf_counter() - began, line) for line in process.stdout or ()]
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return [*lines, (time.perf_counter() - began, "")]


def _laptop(root: Path, scratch: Path, settings: list[str], epochs: int) -> tuple[float, str]:
    """The seconds for five folds, and a note. One fold is run, and its training counts five times.

    What it shares with other folds counts once, and so does its prediction of the test images, which flatters it.
    """
    archive = subprocess.run(["git", "archive", RELEASE], cwd=PROJECT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(scratch / "release", filter="data")
    settings = ["experiment=laptop", f"trainer.epochs={epochs}", *settings]
    lines = _timed(root, scratch / "laptop", settings, scratch / "release")
    of_the_fold = [seconds for seconds, line in lines if line.startswith("fold 0")]
    (run,) = find_runs([scratch / "laptop" / "runs"])
    not_run = sum(row["seconds"] for row in run.folder.fold(0).read_log()) * (_LAPTOP_EPOCHS / epochs - 1)
    fold = of_the_fold[-1] - of_the_fold[0]
    score = f"{run.score:.4f} on fold 0" if epochs == _LAPTOP_EPOCHS else f"scaled from {epochs} epochs"
    return lines[-1][0] - fold + _FOLDS * (fold + not_run), score


def answer(root: Path, scratch: Path, settings: list[str], laptop_epochs: int = _LAPTOP_EPOCHS) -> str:
    laptop, note = _laptop(root, scratch, settings, laptop_epochs)
    rows = [[f"`experiment=laptop` in {RELEASE}", duration(laptop), "1x", note]]
    for name, change in {"`experiment=instant`": [], "a further arm: `loss=bce`": ["loss=bce"]}.items():
        seconds = _timed(root, scratch / "instant", ["experiment=instant", "fold=all", *settings, *change])[-1][0]
        score = find_runs([scratch / "instant" / "runs"])[-1].score
        rows.append([name, duration(seconds), f"{laptop / seconds:.0f}x", f"{score:.4f}"])
    return table(["five folds and the submission", "time", "lead", "CV Dice"], rows)


def study(root: Path, scratch: Path, settings: list[str]) -> str:
    seconds = _timed(root, scratch / "study", [*STUDY, "fold=all", *settings])[-1][0]
    return f"`{' '.join(STUDY)}` took {duration(seconds)}.\n\n{cloudseg.compare(scratch / 'study' / 'runs')}"
