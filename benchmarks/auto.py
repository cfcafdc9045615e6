"""`experiment=auto` beside a plain `train` or a hand-made preset. Each is a whole command, from an empty cache."""

import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.whole import CLOUDSEG
from cloudseg.runs.run import Run
from cloudseg.system.console import table

MINUTES = 5
SETS = {
    "kvasir": "data.test=test",
    "drive": "data.test=test data.masks=training/1st_manual metric=global_dice",
    "monuseg": "data.test=test data.masks=MoNuSegTrainingData/Binary_masks "
    "data.rename={00ff40:mask,00ff80:mask,80ff00:mask,80ff80:mask}",
    "facades": "data.test=test",
    "pennfudan": "data.values={other:object}",
    "lanes": "data.labels=datasets/before",
    **dict.fromkeys(["dubai", "membranes", "potholes", "water-bands", "clouds-small"], ""),
    "camvid": "data.ignore=11 metric=iou",
    "tgs-salt": "metric=iou_thresholds",
    "nuclei-objects": "metric=object_ap",
}
"""The folders that are looked for, with the settings that only say what their labels are."""
PRESETS = {
    "clouds-small": ("instant", MINUTES),
    "camvid": ("camvid", 15),
    "tgs-salt": ("tgs_salt", 15),
    "nuclei-objects": ("dsb2018", 15),
}
"""The sets that have a hand-made preset, which `auto` meets at that preset's minutes."""


def _train(settings: Sequence[str], scratch: Path) -> tuple[Run, float]:
    began = time.perf_counter()
    places = f"cache.dir={scratch / 'cache'}", f"output={scratch / 'runs'}"
    subprocess.run([*CLOUDSEG, "train", *settings, *places], check=True, stdout=sys.__stderr__)
    seconds = time.perf_counter() - began
    shutil.rmtree(scratch / "cache")
    return Run(next((scratch / "runs").glob("*/run.json")).parent), seconds


def _cells(run: Run, seconds: float) -> list[str]:
    score = run.score if run.test_score is None else run.test_score
    return ["unfinished" if score is None else f"{score:.3f}", f"{seconds / 60:.1f} min"]


def _row(folder: Path, scratch: Path, settings: Sequence[str]) -> list[str]:
    """The other command gets the plan's task, metric and held-out images, so that the two scores mean the same."""
    name = folder.name
    preset, minutes = PRESETS.get(name, (None, MINUTES))
    shared = [f"data.root={folder}", *SETS[name].split(), f"trainer.max_minutes={minutes}", *settings]
    planned, seconds = _train(["experiment=auto", *shared], scratch / f"{name}-auto")
    config = planned.config
    held_out = f"data.folds_file={planned.folder.folds_file}", f"fold={config.fold}"
    alike = [f"task={config.task}", f"metric={config.metric}"]
    alike += [f"data.validation={config.data.validation}"] if config.data.validation else held_out
    against = f"experiment={preset}" if preset else "trainer.epochs=auto"
    other = _train([against, *alike, *shared], scratch / f"{name}-other")
    row = [name, planned.metric.name, "test" if config.data.test else "held out", config.model.arch.lower()]
    row += [*_cells(planned, seconds), preset or "plain", *_cells(*other)]
    print("|", " | ".join(row), file=sys.stderr, flush=True)
    return row


def auto(folder: Path, scratch: Path, settings: Sequence[str]) -> str:
    rows = [_row(folder / name, scratch, settings) for name in SETS if (folder / name).is_dir()]
    return table(["data", "metric", "scored on", "planned model", "auto", "time", "against", "its score", "time"], rows)
