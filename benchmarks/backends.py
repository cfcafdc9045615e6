"""Trained folds in torch and in int8: how long their held-out images take, and whether their score moves."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import cloudseg
from cloudseg.blending.choice import choose
from cloudseg.data.stores.shared import Stores
from cloudseg.inference.from_saved import segmenter_of
from cloudseg.runs.saved import SavedMember
from cloudseg.scoring.evidence import Truth
from cloudseg.scoring.metrics import score_of
from cloudseg.scoring.rule import Decision
from cloudseg.scoring.scorer import CaseScore, points_of_all
from cloudseg.system.console import table


def backends(root: Path, scratch: Path, settings: list[str]) -> str:
    places = f"data.root={root}", f"cache.dir={scratch / 'cache'}", f"output={scratch / 'backends'}"
    run = cloudseg.train("experiment=instant", "fold=all", "predict.submit=false", *places, *settings)
    model, store, size = choose([run]).model, Stores()(run.config), run.config.data.scoring_size
    rows = []
    for name in ("torch", "int8"):
        began = time.perf_counter()
        case_scores = []
        for fold in run.folder.finished:
            alone = replace(model, members=[SavedMember.without(run.folder, fold)])
            segmenter = segmenter_of(alone.on_backend(name), "cpu")
            (predictor,) = segmenter.predictors
            held_out = np.flatnonzero(fold.holds_out(run.folds)).tolist()
            for row, found in zip(held_out, predictor.stream(predictor.inputs(store.read(row)) for row in held_out)):
                decision = Decision(model.rule, segmenter.blend.evidence([found], run.catalog.entries[row].size))
                case_scores.append(CaseScore.of(decision, Truth.of(run.catalog, row, size, run.metric), run.metric))
        each = 1000 * (time.perf_counter() - began) / len(case_scores)
        rows.append([f"`{name}`", f"{each:.0f} ms", f"{score_of(run.metric, points_of_all(case_scores)):.4f}"])
    return table([f"{len(case_scores):,} held-out images", "an image", run.metric.name], rows)
