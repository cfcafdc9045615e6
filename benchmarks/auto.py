"""`experiment=auto` beside a plain `train` with the same minutes. Each is a whole command, from an empty cache."""

import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.whole import CLOUDSEG
from cloudseg.runs.run import Run
from cloudseg.system.console import table

SETS = {
    "kvasir": "data.test=test",
    "drive": "data.test=test data.masks=training/1st_manual metric=global_dice",
    "monuseg": "data.test=test data.masks=MoNuSegTrainingData/Binary_masks",
    "facades": "data.test=test",
    "pennfudan": "data.values={other:object}",
    "lanes": "data.labels=datasets/before",
    "camvid": "data.ignore=11 metric=iou",
    "tgs-salt": "metric=iou_thresholds",
    "nuclei-objects": "metric=object_ap",
    **dict.fromkeys(["dubai", "membranes", "potholes", "water-bands", "clouds-small"], ""),
}
"""The folders that are looked for, with the settings that only say what their labels are."""


def _train(settings: Sequence[str], scratch: Path) -> tuple[Run, float]:
    began = time.perf_counter()
    places = f"cache.dir={scratch / 'cache'}", f"output={scratch / 'runs'}"
    subprocess.run([*CLOUDSEG, "train", *settings, *places], check=True, capture_output=True)
    seconds = time.perf_counter() - began
    shutil.rmtree(scratch / "cache")
    return Run(next((scratch / "runs").glob("*/run.json")).parent), seconds


def _cells(run: Run, seconds: float) -> list[str]:
    score = run.score if run.test_score is None else run.test_score
    return ["unfinished" if score is None else f"{score:.3f}", f"{seconds / 60:.1f} min"]


def auto(folder: Path, scratch: Path, settings: Sequence[str]) -> str:
    """The plain command gets the plan's task, metric and held-out images, so that the two scores mean the same."""
    rows = []
    for name in (name for name in SETS if (folder / name).is_dir()):
        shared = [f"data.root={folder / name}", *SETS[name].split(), "trainer.max_minutes=5", *settings]
        planned, seconds = _train(["experiment=auto", *shared], scratch / f"{name}-auto")
        config = planned.config
        alike = [f"task={config.task}", f"metric={config.metric}", f"data.folds_file={planned.folder.folds_file}"]
        plain = _train(["trainer.epochs=auto", f"fold={config.fold}", *alike, *shared], scratch / f"{name}-plain")
        scored_on = "test" if config.data.test else "held out"
        rows.append(
            [
                name,
                planned.metric.name,
                scored_on,
                config.model.arch.lower(),
                *_cells(planned, seconds),
                *_cells(*plain),
            ]
        )
        print(*rows[-1], file=sys.stderr, flush=True)
    return table(["data", "metric", "scored on", "planned model", "auto", "its time", "plain", "its time"], rows)
