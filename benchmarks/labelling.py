"""Whether labelling the images that `predict --table` is least sure of beats labelling as many at random."""

import csv
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import cloudseg
from benchmarks.whole import CLOUDSEG
from cloudseg.system.console import table

FIRST, ADDED, ROUNDS = 40, 40, 5
SETTINGS = [
    "experiment=instant",
    "resize=168x168",
    "trainer.epochs=15",
    "trainer.batch_size=8",
    "fold=0",
    "report=false",
]


def _linked(kvasir: Path, names: Sequence[str], root: Path) -> Path:
    """A data set of some of the training images, with the validation split, on which the rule is fitted."""
    for kind in ("images", "masks"):
        (root / "train" / kind).mkdir(parents=True)
        for name in names:
            (root / "train" / kind / name).symlink_to(kvasir.absolute() / "train" / kind / name)
    (root / "validation").symlink_to(kvasir.absolute() / "validation")
    return root


def labelling(kvasir: Path, scratch: Path, settings: Sequence[str]) -> str:
    names = sorted(file.name for file in (kvasir / "train" / "images").iterdir())

    def trained(name: str, chosen: Sequence[str], seed: int) -> tuple[cloudseg.Run, float]:
        root = _linked(kvasir, chosen, scratch / f"{name}-{seed}")
        places = f"data.root={root}", f"cache.dir={scratch / 'cache'}", f"output={scratch / 'runs'}"
        run = cloudseg.train(*SETTINGS, *places, "data.validation=validation", f"seed={seed}", *settings)
        return run, cloudseg.evaluate(run.path, data=kvasir / "test").score

    rows = []
    for seed in range(ROUNDS):
        shuffled = np.random.default_rng(seed).permutation(names).tolist()
        first, pool = shuffled[:FIRST], shuffled[FIRST:]
        run, before = trained("first", first, seed)
        images = _linked(kvasir, pool, scratch / f"pool-{seed}") / "train" / "images"
        file = scratch / f"table-{seed}.csv"
        subprocess.run(
            [*CLOUDSEG, "predict", run.path, "--images", images, "--table", file], check=True, stdout=sys.__stderr__
        )
        with file.open() as lines:
            unsure = [row["image"] for row in sorted(csv.DictReader(lines), key=lambda row: -float(row["uncertainty"]))]
        choices = {"unsure": unsure, "random": pool}
        rows.append([before, *(trained(name, first + each[:ADDED], seed)[1] for name, each in choices.items())])
    gains = [unsure - at_random for _, unsure, at_random in rows]
    cells = [[str(seed), *(f"{score:.4f}" for score in row)] for seed, row in enumerate(rows)]
    header = ["test Dice, by seed", f"{FIRST} images", f"and the {ADDED} least sure", f"and {ADDED} at random"]
    error = statistics.stdev(gains) / len(gains) ** 0.5
    means = ["mean", *(f"{each:.4f}" for each in np.mean(rows, axis=0))]
    verdict = f"The gain over a random choice: {np.mean(gains):+.4f} (standard error {error:.4f})"
    return f"{table(header, [*cells, means])}\n{verdict}"
