"""The host's work, which is a GPU user's whole wait: this checkout beside the last release."""

import shutil
import time
from collections import deque
from pathlib import Path

import cv2
import numpy as np

from benchmarks.releases import LAST, LAST_VERSION, PROJECT, Lines, code_of, timed, trained
from benchmarks.timing import lead_row, linked
from cloudseg.runs.find import find_runs
from cloudseg.system.console import table
from cloudseg.system.memory import keep_freed_memory
from cloudseg.system.threads import cores, parallel_map

COMPETITION = 5546, 3698
FREE = ["experiment=instant", "model.arch=free_network.Free", "fold=all", "resize=256x384"]
"""A user's own network takes multiples of 32, and would cost a resize at the preset's size."""
_PREDICTED = 480


def _decoding(root: Path) -> float:
    keep_freed_memory()  # As cloudseg does. Without it, OpenCV can take twice as long, which would flatter us.
    began = time.perf_counter()
    deque(parallel_map(cv2.imread, map(str, root.glob("*_images/*"))), maxlen=0)
    return time.perf_counter() - began


def _validating(lines: Lines, runs: Path) -> float:
    """Milliseconds of a core for one held-out image. A fold is scored between the lines of its last two epochs."""
    (run,) = find_runs([runs])
    seconds = 0.0
    for fold in run.scored_folds:
        *_, before, after = (time for time, line in lines if line.startswith(f"fold {fold}  epoch"))
        seconds += after - before - run.folder.fold(fold).read_log()[-1]["seconds"]
    return 1000 * cores() * seconds / len(run.catalog)


def host(source: Path, scratch: Path, share: float = 1) -> str:
    """`share` is of the competition's images."""
    counts = [round(share * each) for each in COMPETITION]
    root = linked(source, scratch / "competition", *counts)
    wholes, validating, decoding = [], [], [_decoding(root)]
    for code in (code_of(LAST, scratch), PROJECT):
        lines = trained(root, scratch / "host", FREE, code)
        wholes.append(lines[-1][0])
        validating.append(_validating(lines, scratch / "host" / "runs"))
        shutil.rmtree(scratch / "host")
    bare = float(np.mean([*decoding, _decoding(root)]))
    rows = [
        lead_row("five folds and the submission, with a free network", *wholes),
        lead_row(f"the same, less a bare decode of {bare:.1f} s", *(each - bare for each in wholes)),
        lead_row("validating and keeping one held-out image", *validating, unit="ms"),
        lead_row(f"`predict` with `quick` on {_PREDICTED} images", *_predicting(source, scratch)),
    ]
    return table([f"{counts[0]:,} and {counts[1]:,} images", LAST_VERSION, "now", "lead"], rows)


def _predicting(source: Path, scratch: Path) -> list[float]:
    """The seconds of the whole command in each version, from its own run: the best of two turns."""
    few = linked(source, scratch / "few", 10)
    images = linked(source, scratch / "predicted", _PREDICTED) / "train_images"
    commands = {}
    for number, code in enumerate((code_of(LAST, scratch), PROJECT)):
        folder = scratch / f"quick-{number}"
        trained(few, folder, ["experiment=quick", "trainer.epochs=1", "folds=2"], code)
        run = next(folder.glob("runs/*/run.json")).parent
        commands[code] = ["predict", str(run), "--images", str(images), "--out", str(folder / "out.csv")]
    return np.min([[timed(each, code)[-1][0] for code, each in commands.items()] for _ in range(2)], axis=0).tolist()
