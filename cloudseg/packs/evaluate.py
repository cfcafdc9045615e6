"""`cloudseg.evaluate`: a model's scores on labelled images. They are predicted just as `predict` would predict them."""

import os
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloudseg.added.alike import moved_to
from cloudseg.added.labelled import Labelled, read_labelled
from cloudseg.added.unseen import Unseen, unseen_by
from cloudseg.comparison.evaluation import Evaluation
from cloudseg.comparison.gallery import Card, as_runs, card_size, new_card
from cloudseg.config.data_schema import ALL_SPLITS, DataConfig
from cloudseg.config.keys import settings as keys_of
from cloudseg.config.schema import SKIP_BAD, CacheConfig, counts_objects
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.packed import pack, unpack
from cloudseg.data.files.image_tables import has_column
from cloudseg.data.groups.search import IF_BY_CHANCE
from cloudseg.data.sources.advice import tried_advice
from cloudseg.geometry.resize import METHODS, Size
from cloudseg.inference.decoder import Decoder
from cloudseg.inference.from_saved import segmenter_of
from cloudseg.packs.load import ModelPath, folders_of, open_models
from cloudseg.runs.names import is_pack
from cloudseg.runs.run import Run
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.metrics import metric_named
from cloudseg.scoring.rule import Decision
from cloudseg.scoring.scorer import CaseScore
from cloudseg.system.errors import CloudsegError, counted, refuse, some, unknown, warn

_OF_THE_MODEL = (
    "root",
    "frames",
    "frame_target",
    "bands",
    "window",
    "spacing",
    "band_files",
    "band_frame",
    "valid_file",
    "extra",
    "pseudo",
    "validation",
    "test",
)
"""The `data` keys that cannot be chosen here."""


@tried_advice()
def evaluate(
    *models: ModelPath | Iterable[ModelPath],
    data: str | os.PathLike[str],
    split: str | None = None,
    metric: str | None = None,
    device: Any = "auto",
    trust_code: bool = False,
    backend: str | None = None,
    slide: bool | None = None,
    any_values: bool = False,
    include_seen: bool = False,
    **settings: Any,
) -> Evaluation:
    """Score a model on labelled images, in any form that `cloudseg.prepare` reads.

    Images that it has learned from, and their relatives, are left out.

    Args:
        models, device, trust_code, backend, slide, any_values: as for `cloudseg.load`.
        data: the folder with the images and their labels.
        split: one split of it, such as "val" or "test". By default, all its labelled images are scored.
        metric: as the key `metric`. By default it is the model's own.
        include_seen: whether to score those too, as for a look at the training error.
        settings: keys of `data`, such as `ignore=255`, where these labels differ from those of training.
    """
    model = open_models(folders_of(models), trust_code).as_asked(backend, slide, any_values)
    keys = _settings_for(model.config.data, Path(data).expanduser(), settings)
    keys = replace(keys, split=split or ALL_SPLITS, objects=keys.objects or counts_objects(metric or ""))
    trained = Catalog([], model.target, legend=model.legend, reading=model.members[0].reading)
    labelled = read_labelled(keys, trained, "evaluate")
    return evaluate_on(model, labelled, metric, device, trust_code, include_seen)


class AllSeen(CloudsegError):
    """No image is left to give an honest score."""

    @property
    def cause(self) -> str:
        return f"{self.args[0]}{IF_BY_CHANCE}"


def evaluate_on(
    model: SavedModel,
    labelled: Labelled,
    metric: str | None = None,
    device: Any = "auto",
    trust_code: bool = False,
    include_seen: bool = False,
) -> Evaluation:
    config = replace(model.config, metric=metric or model.config.metric)
    lead = model.members[0].path
    scorer = metric_named(config.metric) if metric or is_pack(lead) else Run(lead, trust_code=trust_code).metric
    images, catalog, data = labelled
    kind = catalog.kind
    kind.check_metric(config.metric)
    is_seen, example = _seen(model, labelled, include_seen)
    is_labelled = np.array([entry.labelled for entry in catalog.entries])
    wanted = is_labelled & (include_seen | ~is_seen)
    if not wanted.any():
        raise AllSeen(
            f"The model has learned from every {catalog.noun} of {data.root}, or from a relative: {example}. ",
            f"Choose others, or score these all the same with --include-seen (or include_seen=True). {IF_BY_CHANCE}",
        )
    left_out = list(compress(catalog.ids, is_labelled & ~wanted))
    rows = np.flatnonzero(wanted | (data.frames > 1))  # A stack needs its neighbours.
    catalog, is_seen, wanted = catalog.take(rows), is_seen[rows], wanted[rows]
    members = [replace(each, reading=replace(each.reading, upright=catalog.reading.upright)) for each in model.members]
    segmenter = segmenter_of(replace(model, members=members), str(device or "auto"), trust_code)
    size = kind.scoring_size(config.data.scoring_size)
    bad = list[str]()

    def score_case(row: int, evidence: Evidence) -> _Scored | None:
        if not wanted[row]:
            return None
        truth = Truth.of(catalog, row, size, scorer)
        decision = Decision(model.rule, evidence.within(truth.counted))
        flat = kind.pictured(catalog, row, decision.masks())
        small = card_size(kind.picture_size(catalog, row), len(catalog))
        case_scores = CaseScore.of(decision, truth, scorer)
        return _Scored(
            row, case_scores, [pack(np.cumsum(runs, dtype=np.int64)) for runs in as_runs(flat, small)], small
        )

    results = kind.for_each_entry(segmenter, images, catalog, score_case, lambda _, error: bad.append(str(error)))
    scored_cases = sorted(filter(None, results), key=lambda each: each.row)
    if not (data.skip_bad and scored_cases):
        refuse(bad, data.root, "Mend or replace them. ", SKIP_BAD, " leaves bad images out.")
    elif bad:
        warn(f"Skipped {counted(len(bad), 'bad image')}: {some(bad)}.")
    scored = catalog.take(each.row for each in scored_cases)

    def draw(place: int) -> Card:
        row, _, runs, small = scored_cases[place]
        if kind.is_large:
            pixels = kind.picture(catalog, row, images.read(catalog.ids[row]))
        else:
            reading = segmenter.intakes[0].reading
            pixels = Decoder(images.to_predict(catalog.ids[row]), reading).pixels(
                reading, METHODS["dct"].reduction(catalog.entries[row].size, small)
            )
        return new_card(catalog, row, [np.diff(unpack(each), prepend=0).tolist() for each in runs], small, pixels)

    case_scores, trained_on = (
        [each.case_scores for each in scored_cases],
        [bool(is_seen[each.row]) for each in scored_cases],
    )
    return Evaluation(
        config.metric, scorer.as_published, scored, case_scores, size, trained_on, draw, left_out, example
    )


class _Scored(NamedTuple):
    row: int
    case_scores: CaseScore
    small_masks: list[bytes]
    """Its masks at the size of a picture, as packed RLE."""
    small_size: Size


def _settings_for(trained: DataConfig, root: Path, typed: dict[str, Any]) -> DataConfig:
    """What was set for training holds where it fits this folder too."""
    allowed = [key for key in keys_of(trained) if key not in _OF_THE_MODEL]
    for key in typed.keys() - set(allowed):
        if key in _OF_THE_MODEL:
            raise CloudsegError(
                f"data.{key} cannot be set here: the model reads images as it was trained to. Remove it."
            )
        raise unknown("data key", key, allowed)
    if not root.exists():
        raise CloudsegError(f"{root} does not exist. Give a folder of images and their labels.")
    data = replace(moved_to(root, trained), groups="auto", regions=None, skip_bad=False)
    data = replace(data, typed=list(typed), **typed)
    if data.group_column and "group_column" not in typed and not has_column(data, data.group_column):
        warn(f"{root} has no table with the column {data.group_column}, so its images' groups are not checked.")
        return replace(data, group_column=None)
    return data


def _seen(model: SavedModel, labelled: Labelled, include_seen: bool) -> Unseen:
    if include_seen and any(member.seen() is None for member in model.members):
        return Unseen(np.zeros(len(labelled.catalog), bool), "")
    cache = model.config.cache.folder
    return unseen_by(model, labelled, cache if cache.is_dir() else CacheConfig().folder)
