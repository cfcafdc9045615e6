"""The Evaluator: it scores a model on labelled images, and predicts only those whose evidence it has not been shown."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import zstandard

from cloudseg.added.labelled import Labelled
from cloudseg.added.unseen import Unseen, unseen_by
from cloudseg.comparison.by_case import object_counts
from cloudseg.comparison.evaluation import Evaluation
from cloudseg.comparison.fates import drawn_objects
from cloudseg.comparison.gallery import Card, as_runs, card_size, new_card
from cloudseg.config.schema import SKIP_BAD, CacheConfig
from cloudseg.data.cases.entry import Entry
from cloudseg.data.cases.packed import pack, unpack
from cloudseg.data.groups.search import IF_BY_CHANCE
from cloudseg.geometry.resize import METHODS, Size
from cloudseg.inference.decoder import Decoder
from cloudseg.inference.from_saved import segmenter_of
from cloudseg.runs.names import is_pack
from cloudseg.runs.run import Run
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.metrics import metric_named
from cloudseg.scoring.rule import Decision
from cloudseg.scoring.scorer import CaseScore
from cloudseg.system.errors import CloudsegError, counted, refuse, some, warn


class AllSeen(CloudsegError):
    """No image is left to give an honest score."""

    @property
    def cause(self) -> str:
        return f"{self.args[0]}{IF_BY_CHANCE}"


class _Scored(NamedTuple):
    case_scores: list[CaseScore]
    """By metric."""
    small_masks: list[bytes]
    """Its masks at the size of a picture, as packed RLE."""
    small_size: Size
    counts: np.ndarray
    """(classes, 2): the true objects, and the predicted ones."""
    objects: bytes
    """Those of its card, as compressed JSON."""


class Evaluator:
    def __init__(
        self,
        model: SavedModel,
        labelled: Labelled,
        metrics: Sequence[str] = (),
        trust_code: bool = False,
        include_seen: bool = False,
    ) -> None:
        self.images, self.catalog, self.data = labelled
        catalog, upright = self.catalog, self.catalog.reading.upright
        members = [replace(each, reading=replace(each.reading, upright=upright)) for each in model.members]
        self.model, self.trust_code = replace(model, members=members), trust_code
        own, lead = model.config.metric, members[0].path
        is_named = metrics or is_pack(lead)
        self.metrics = {
            name: metric_named(name) if is_named else Run(lead, trust_code=trust_code).metric
            for name in metrics or [own]
        }
        for name in self.metrics:
            catalog.kind.check_metric(name)
        self.size = catalog.kind.scoring_size(model.config.data.scoring_size)

        self.is_seen, self.example = _seen(model, labelled, include_seen)
        self.is_labelled = np.array([entry.labelled for entry in catalog.entries])
        self.wanted = self.is_labelled & (include_seen | ~self.is_seen)
        if not self.wanted.any():
            raise AllSeen(
                f"The model has learned from every {catalog.noun} of {self.data.root}, or from a relative: "
                f"{self.example}. ",
                "Choose others, or score these all the same with --include-seen (or include_seen=True). "
                f"{IF_BY_CHANCE}",
            )
        self.scored: dict[int, _Scored] = {}
        """By the catalog's row."""
        self._rows = defaultdict[object, list[int]](list)
        self._turns_alike = all(each.reading.upright == upright for each in model.members)
        for row, entry in enumerate(catalog.entries if self.data.frames == 1 else ()):
            self._rows[_pixels_of(entry)].append(row)

    def _is_stored_upright(self, entry: Entry) -> bool:
        """Then it makes no difference whether its EXIF orientation is heeded."""
        if self.catalog.kind.is_large:
            return False
        return Decoder(self.images.to_predict(entry.id), self.catalog.reading).header.orientation == 1

    def watch(self, entry: Entry, evidence: Evidence) -> None:
        """Take the model's evidence for a case that has been predicted for another purpose. Threads may call this."""
        for row in self._rows.get(_pixels_of(entry), ()):
            if self._turns_alike or self._is_stored_upright(self.catalog.entries[row]):
                self._score(row, evidence)

    def evaluation(self, device: Any = "auto") -> Evaluation:
        self._predict_the_rest(str(device or "auto"))
        catalog, rows = self.catalog, sorted(self.scored)
        first, *others = (
            Evaluation(
                name,
                metric.as_published,
                catalog.take(rows),
                [self.scored[row].case_scores[at] for row in rows],
                self.size,
                self.is_seen[rows].tolist(),
                np.array([self.scored[row].counts for row in rows]),
                lambda place: self._card(rows[place]),
                list(compress(catalog.ids, self.is_labelled & ~self.wanted)),
                self.example,
            )
            for at, (name, metric) in enumerate(self.metrics.items())
        )
        return replace(first, others=others)

    def _predict_the_rest(self, device: str) -> None:
        is_left = self.wanted & ~np.isin(np.arange(len(self.catalog)), list(self.scored))
        if not is_left.any():
            return
        rows = np.flatnonzero(is_left | (self.data.frames > 1)).tolist()  # A stack needs its neighbours.
        bad = list[str]()
        for _ in self.catalog.kind.for_each_entry(
            segmenter_of(self.model, device, self.trust_code),
            self.images,
            self.catalog.take(rows),
            lambda place, evidence: self._score(rows[place], evidence),
            lambda _, error: bad.append(str(error)),
        ):
            pass
        if not (self.data.skip_bad and self.scored):
            refuse(bad, self.data.root, "Mend or replace them. ", SKIP_BAD, " leaves bad images out.")
        elif bad:
            warn(f"Skipped {counted(len(bad), 'bad image')}: {some(bad)}.")

    def _score(self, row: int, evidence: Evidence) -> None:
        if not self.wanted[row]:
            return
        catalog, kind = self.catalog, self.catalog.kind
        decision = Decision(self.model.rule, evidence.within(catalog.counted(row, self.size)))
        truths = [Truth.of(catalog, row, self.size, each) for each in self.metrics.values()]
        scores = [CaseScore.of(decision, *each) for each in zip(truths, self.metrics.values())]
        small = card_size(kind.picture_size(catalog, row), int(self.wanted.sum()))
        runs = as_runs(kind.pictured(catalog, row, decision.masks()), small)
        packed = [pack(np.cumsum(each, dtype=np.int64)) for each in runs]
        objects = zstandard.compress(json.dumps(drawn_objects(catalog, row, decision, small)).encode())
        self.scored[row] = _Scored(scores, packed, small, object_counts(catalog, row, decision, truths[0]), objects)

    def _card(self, row: int) -> Card:
        catalog, reading, (_, packed, small, _, objects) = self.catalog, self.model.members[0].reading, self.scored[row]
        if catalog.kind.is_large:
            pixels = catalog.kind.picture(catalog, row, self.images.read(catalog.ids[row]))
        else:
            reduction = METHODS["dct"].reduction(catalog.entries[row].size, small)
            pixels = Decoder(self.images.to_predict(catalog.ids[row]), reading).pixels(reading, reduction)
        card = new_card(catalog, row, [np.diff(unpack(each), prepend=0).tolist() for each in packed], small, pixels)
        return card | {"objects": json.loads(zstandard.decompress(objects))}


def _pixels_of(entry: Entry) -> object:
    """All that a prediction depends on."""
    return type(entry), entry.digest, entry.size, entry.spacing


def _seen(model: SavedModel, labelled: Labelled, include_seen: bool) -> Unseen:
    if include_seen and any(member.seen() is None for member in model.members):
        return Unseen(np.zeros(len(labelled.catalog), bool), "")
    cache = model.config.cache.folder
    return unseen_by(model, labelled, cache if cache.is_dir() else CacheConfig().folder)
