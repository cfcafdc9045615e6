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


def check_can_be_judged(run: Run) -> None:
    if not (run.holds_out or run.config.backbone.stored):
        raise CloudsegError(f"--int8 is checked on held-out images, and {run.path} has none. Pack it with --onnx.")


def with_int8(run: Run, member: SavedMember, trust_code: bool) -> SavedMember:
    """The member with a graph in int8 for each fold, or as it is if those score less. It has a graph for each fold."""
    store, model = Stores([run.config], run.catalog)(run.config), model_of_run(run)

    def segmenter(graph: Graph, backend: str) -> Segmenter:
        alone = replace(model, members=[replace(member, graphs=[graph], mask_weight=1, presence_weight=1)])
        return segmenter_of(alone.on_backend(backend), "cpu", trust_code)

    graphs, rows, scores = [], list[int](), dict[str, list[CaseScore]](onnx=[], int8=[])
    for fold, graph in zip(run.finished_folds, member.graphs, strict=True):
        trained_on = np.flatnonzero(run.folder.holdout.trained_on(fold)).tolist()
        inputs = _inputs_of(segmenter(graph, "onnx"), store.subset(spread(trained_on, _CALIBRATED)))
        if not write_in_int8(graph.file, file := graph.file.with_stem(f"{graph.file.stem}-int8"), inputs):
            warn(f"{run.path.name} has too few convolutions to gain from --int8, so it stays in fp32.")
            return member
        graphs.append(graph._replace(int8=file))
        held_out = spread(run.held_out_rows([fold]).tolist(), _MOST_SCORED // len(member.graphs))
        rows += held_out
        for backend, own in scores.items():
            own += _case_scores(segmenter(graphs[-1], backend), run, store, held_out)
    before, after = (overall_score(each, run.metric, run.catalog.take(rows)) for each in scores.values())
    images = counted(len(rows), f"held-out {run.catalog.noun}")
    verdict = f"On {images}, {run.metric.name} is {before:.4f} in fp32 and {after:.4f} in int8"
    if before - after < MOST_LOSS:
        say(f"{verdict}.")
        return replace(member, graphs=graphs)
    warn(f"{verdict}. That loses {MOST_LOSS} or more, so {run.path.name} stays in fp32.")
    return without_int8(replace(member, graphs=graphs))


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
