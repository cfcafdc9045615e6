"""Fitting the decision rule, beside a plain grid search."""

import itertools
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import cloudseg
from benchmarks.timing import durations, lead_row
from cloudseg.blending.blend import peaks
from cloudseg.geometry.resize import METHODS
from cloudseg.scoring import rule
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.metrics import DICE, points_of
from cloudseg.scoring.predictions import Prediction
from cloudseg.system.console import table
from cloudseg.system.threads import parallel_map
from cloudseg.tasks.multilabel.rule import THRESHOLDS, Thresholds


def fitting(root: Path, scratch: Path, images: int = 5546, plain_images: int = 200) -> str:
    """Real masks, with smooth noisy maps at 128x192 for predictions. Both searches run on all cores."""
    catalog = cloudseg.prepare(root, (128, 192), cache_dir=scratch).catalog
    size = (350, 525)
    noises = np.random.default_rng(0).random((400, 4, 6, 4), np.float32)
    made = [
        (
            255
            * (
                0.3 * catalog.masks(index % len(catalog), (128, 192))
                + 0.65 * cv2.resize(noise, (192, 128)).transpose(2, 0, 1)
            )
        ).astype(np.uint8)
        for index, noise in enumerate(noises)
    ]

    def case(index: int) -> tuple[Evidence, np.ndarray]:
        index %= len(made)
        maps = Prediction(made[index], made[index][0]).restore(METHODS["area"], size, size).maps
        return Evidence(maps, peaks(Prediction(maps, maps[0]), 0.1)), catalog.masks(index % len(catalog), size)

    def counted(index: int) -> ThresholdCounts:
        evidence, truth = case(index)
        return ThresholdCounts.of(index, evidence, Truth(truth), DICE, Thresholds())

    def ours(count: int) -> rule.Rule:
        counts = ThresholdCounts.join(list(parallel_map(counted, range(count))))
        fitted = rule.fit(counts, DICE, Thresholds())
        points_of(DICE, fitted.areas(counts))
        return fitted

    def plain_table(index: int) -> np.ndarray:
        """Thresholds and minimum areas are tried on the pixels, one by one. Gates come free, which flatters it."""
        evidence, truth = case(index)
        scores = np.zeros((len(truth), len(THRESHOLDS), len(rule.GATES), len(rule.AREAS)))
        for label, (level, value), (area, least) in itertools.product(
            range(len(truth)), enumerate([int(255 * each) for each in THRESHOLDS]), enumerate(rule.AREAS)
        ):
            mask = evidence.maps[label] > value
            true = truth[label].view(bool)
            mask &= np.count_nonzero(mask) / mask.size >= least
            total = np.count_nonzero(mask) + np.count_nonzero(true)
            dice = 2 * np.count_nonzero(mask & true) / total if total else 1
            scores[label, level, :, area] = np.where(evidence.presence[label] >= rule.GATES, dice, not true.any())
        return scores

    began = time.perf_counter()
    best = np.array([rule.best_on_grid(each) for each in sum(parallel_map(plain_table, range(plain_images)))]).T
    plain = (time.perf_counter() - began) * images / plain_images
    fitted = ours(plain_images)
    same = all(
        map(
            np.array_equal,
            (best[0], rule.GATES[best[1]], rule.AREAS[best[2]]),
            (fitted.choices, fitted.gates, fitted.min_areas),
        )
    )
    what = f"{images:,} images at 350x525 (the plain search is scaled from {plain_images}; same answer there: {same})"
    return table(
        ["fitting the rule", "grid search", "cloudseg", "lead"],
        [lead_row(what, plain, durations({"": partial(ours, images)})[""])],
    )
