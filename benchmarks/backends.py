"""One trained model on each back end: how long its held-out images take, and whether their score moves."""

import time
from pathlib import Path

import numpy as np

import cloudseg
from cloudseg.blending.choice import choose
from cloudseg.data.stores.shared import Stores
from cloudseg.inference.from_saved import segmenter_of
from cloudseg.scoring.evidence import Truth
from cloudseg.scoring.marks import Marks, points_of_all
from cloudseg.scoring.metrics import score_of
from cloudseg.scoring.rule import Decision
from cloudseg.system.console import table


def backends(root: Path, scratch: Path, settings: list[str]) -> str:
    places = f"data.root={root}", f"cache.dir={scratch / 'cache'}", f"output={scratch / 'backends'}"
    run = cloudseg.train("experiment=instant", "predict.submit=false", *places, *settings)
    model, store, size = choose([run]).model, Stores()(run.config), run.config.data.scoring_size
    held_out = np.flatnonzero(run.folds == run.finished_folds[0]).tolist()
    rows = []
    for name in ("torch", "onnx", "int8"):
        segmenter = segmenter_of(model.on_backend(name), "cpu")
        (predictor,) = segmenter.predictors
        began = time.perf_counter()
        predictions = list(predictor.stream(predictor.inputs(store.read(row)) for row in held_out))
        seconds = time.perf_counter() - began
        marks = []
        for row, prediction in zip(held_out, predictions):
            evidence = segmenter.blend.evidence([prediction], run.catalog.entries[row].size)
            marks.append(
                Marks.of(Decision(model.rule, evidence), Truth.of(run.catalog, row, size, run.metric), run.metric)
            )
        rows.append(
            [
                f"`{name}`",
                f"{1000 * seconds / len(held_out):.0f} ms",
                f"{score_of(run.metric, points_of_all(marks)):.4f}",
            ]
        )
    return table([f"{len(held_out)} held-out images", "an image", run.metric.name], rows)
