"""Whether the Brier score can be trusted beside the metric: on pairs of seeds, and on arms with clear gaps."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

import cloudseg
from cloudseg.comparison.statistics import judge
from cloudseg.system.console import table

SHARED = "experiment=instant", "resize=56x84", "fold=all", "predict.submit=false"
SEEDS = 8
CHANGES = "downsample=stride", "resize=28x42", "resize=70x112", "trainer.epochs=1", "trainer.lr=3e-4"


def _by_fold(run: cloudseg.Run) -> np.ndarray:
    """(2, folds): the metric, and the Brier score with its sign turned, so that higher is better in both."""
    scores = run.scores(run.scored_folds)
    return np.array([scores.by_fold, [-scores.counts.brier[scores.folds == fold].mean() for fold in run.scored_folds]])


def smooth(root: Path, scratch: Path, settings: Sequence[str]) -> str:
    """Each difference is tested alone, with no adjustment for the others."""
    places = f"data.root={root}", f"cache.dir={scratch / 'cache'}", f"output={scratch / 'smooth'}"

    def trained(change: str) -> np.ndarray:
        return _by_fold(cloudseg.train(*SHARED, *places, *settings, change))

    seeds = [trained(f"seed={seed}") for seed in range(SEEDS)]
    folds = seeds[0].shape[1]
    pairs = [[judge(each[None], folds, 0)[0] for each in first - second] for first, second in combinations(seeds, 2)]
    false = [f"{sum(each.verdict != 'cannot tell' for each in own)} told apart" for own in zip(*pairs)]
    rows = [[f"{len(pairs)} pairs of seeds", *false]]
    for change in CHANGES:
        found = [judge(each[None], folds, 0)[0] for each in trained(change) - seeds[0]]
        rows.append([f"`{change}`", *(f"{each.verdict} ({each.mean:+.4f}, p = {each.p:.2g})" for each in found)])
    return table(["against seed 0", "the metric's gain", "the Brier score's fall"], rows, text_columns=3)
