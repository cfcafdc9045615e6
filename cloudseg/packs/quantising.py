"""`pack --int8`: a CNN's graphs in 8-bit integers, if the run's held-out images show that they are as good."""

from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from cloudseg.blending.models import model_of_run
from cloudseg.data.stores.batch import InputBatch
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.inference.from_saved import segmenter_of
from cloudseg.inference.predictor import Backend
from cloudseg.inference.segmenter import Segmenter
from cloudseg.runs.run import Run
from cloudseg.runs.saved import Graph, SavedMember
from cloudseg.runtime.static_int8 import write_in_int8
from cloudseg.scoring.evidence import Truth
from cloudseg.scoring.rule import Decision
from cloudseg.scoring.scorer import CaseScore, overall_score
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, counted, warn
from cloudseg.system.progress import progress
from cloudseg.system.sampling import spread

MOST_LOSS = 0.003
_CALIBRATED, _MOST_SCORED = 32, 1000
_KEPT = (0, 1 / 3)
"""The shares of the convolutions that are tried in fp32. The first ones have a few huge channels, and lose most."""


def check_can_be_judged(run: Run) -> None:
    if not (run.holds_out or run.config.backbone.stored):
        raise CloudsegError(f"--int8 is checked on held-out images, and {run.path} has none. Pack it with --onnx.")


def with_int8(run: Run, member: SavedMember, trust_code: bool) -> SavedMember:
    """The member with a graph in int8 for each fold, or as it is if those score less. It has a graph for each fold."""
    store, model = Stores([run.config], run.catalog)(run.config), model_of_run(run)

    def segmenter(graph: Graph, backend: str) -> Segmenter:
        alone = replace(model, members=[replace(member, graphs=[graph], mask_weight=1, presence_weight=1)])
        return segmenter_of(alone.on_backend(backend), "cpu", trust_code)

    folds = run.finished_folds
    held_out = [spread(run.held_out_rows([fold]).tolist(), _MOST_SCORED // len(folds)) for fold in folds]
    catalog = run.catalog.take([row for rows in held_out for row in rows])

    def score(graphs: list[Graph], backend: str) -> float:
        parts = (_case_scores(segmenter(graph, backend), run, store, rows) for graph, rows in zip(graphs, held_out))
        return overall_score([each for part in parts for each in part], run.metric, catalog)

    trained_on = [spread(np.flatnonzero(run.folder.holdout.trained_on(fold)).tolist(), _CALIBRATED) for fold in folds]
    inputs = [
        _inputs_of(segmenter(graph, "onnx"), store.subset(rows)) for graph, rows in zip(member.graphs, trained_on)
    ]
    files = [graph.file.with_stem(f"{graph.file.stem}-int8") for graph in member.graphs]
    rounded = replace(member, graphs=[graph._replace(int8=file) for graph, file in zip(member.graphs, files)])
    before = score(member.graphs, "onnx")
    for kept in _KEPT:
        if not all(write_in_int8(each.file, out, own, kept) for each, out, own in zip(member.graphs, files, inputs)):
            warn(f"{run.path.name} has too few convolutions to gain from --int8, so it stays in fp32.")
            return member
        after = score(rounded.graphs, "int8")
        say(
            f"On {counted(len(catalog), f'held-out {catalog.noun}')}, {run.metric.name} is {before:.4f} in fp32 and "
            f"{after:.4f} in int8{f', with the first {kept:.0%} of the convolutions left in fp32' * bool(kept)}"
        )
        if before - after < MOST_LOSS:
            return rounded
    warn(f"int8 loses {MOST_LOSS} or more, so {run.path.name} stays in fp32.")
    return without_int8(rounded)


def without_int8(member: SavedMember) -> SavedMember:
    for graph in member.graphs:
        if graph.int8:
            graph.int8.unlink()
    return replace(member, graphs=[graph._replace(int8=None) for graph in member.graphs])


@dataclass
class _Watched:
    """A back end that keeps its inputs."""

    backend: Backend
    seen: list[np.ndarray] = field(default_factory=list)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.backend, name)

    def __call__(self, batch: InputBatch) -> tuple[Any, Any]:
        self.seen += [np.moveaxis(record.image, -1, 0)[None].copy() for record in batch.records]
        return self.backend(batch)


def _inputs_of(segmenter: Segmenter, store: Store) -> list[np.ndarray]:
    """Some of the images, tiles, slices or patches that the network is given for a store's first items."""
    (predictor,) = segmenter.predictors
    watched = _Watched(predictor.backend)
    for _ in replace(predictor, backend=cast(Backend, watched)).predict(store):
        if len(watched.seen) >= 16 * _CALIBRATED:
            break
    return spread(watched.seen, 2 * _CALIBRATED)


def _case_scores(segmenter: Segmenter, run: Run, store: Store, rows: list[int]) -> list[CaseScore]:
    size, scores = run.config.data.scoring_size, []
    for row, evidence in zip(rows, progress(segmenter.evidence([store.subset(rows)]), len(rows), "Scoring")):
        truth = Truth.of(store.catalog, row, size, run.metric)
        scores.append(CaseScore.of(Decision(segmenter.rule, evidence.within(truth.counted)), truth, run.metric))
    return scores
