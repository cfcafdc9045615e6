"""The Run: one experiment with its settings, models and scores. It is the public face of a run folder."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cloudseg.config.schema import Config
from cloudseg.data.cases.catalog import Catalog
from cloudseg.geometry.resize import Size, Tier, show_size
from cloudseg.runs.fold import NOTHING_HELD_OUT, Fold
from cloudseg.runs.folder import RunFolder
from cloudseg.runs.names import not_a_run, resolved
from cloudseg.runs.out_of_fold import OutOfFold, image_table
from cloudseg.runs.records import KeptRule
from cloudseg.runs.trust import own_code
from cloudseg.runs.validation import HeldOut, Validation, validation_of
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.metrics import Metric, metric_named, show_score
from cloudseg.scoring.rule import Rule
from cloudseg.scoring.score_table import class_table, headline
from cloudseg.scoring.scores import Scores
from cloudseg.system.digests import stamp_of
from cloudseg.system.errors import CloudsegError, counted, some
from cloudseg.system.notebook import Shown, colour_key, figures, heading, html_table, paragraphs

if TYPE_CHECKING:
    import pandas as pd

    from cloudseg.inference.segmenter import Images, Segmenter


class Run(Shown):
    """A run. It draws itself in a notebook, and stands for its folder wherever a path is taken.

    `path`, `config`, `score`, `dice`, `test_score`, `summary`, `submission`, `oof`, `image_scores`, `predict` and
    `show` are public.

    Args:
        path: the run's folder, its name, or the start of its hash.
        trust_code: whether to run the copy of a user's own metric or downsample method that is stored with it.
    """

    def __init__(self, path: str | os.PathLike[str], *, trust_code: bool = False) -> None:
        if not isinstance(path, str | os.PathLike):
            raise CloudsegError(f"A run is opened from its folder or its name; got {type(path).__name__}.")
        self.path = resolved(Path(path))
        self.trust_code = trust_code
        if not (self.path / "run.json").exists() and not any(self.path.glob("fold-*")):
            raise not_a_run(self.path)
        self.folder = RunFolder(self.path)
        self.identity = self.folder.identity
        self._loaded: tuple[object, Segmenter] | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded": None}

    def __repr__(self) -> str:
        return f"<Run {self.path}, score={self.score if self.score is None else round(self.score, 4)}>"

    def _repr_html_(self) -> str:
        """The score, the classes, and the best and worst held-out images."""
        if not self.folder.summary:
            state = "has no score yet" if self.holds_out else "holds nothing out, so it has no score"
            return paragraphs([f"The run {self.path} {state}."])
        scores, examples, data = self.scores(self.scored_folds), self.folder.examples, self.config.data
        noun, test = self.catalog.noun, self.test_score
        parts = [
            heading(headline(scores.score, scores, show_size(data.scoring_size), data.validation)),
            paragraphs([*([] if test is None else [f"On the split '{data.test}': {test:.4f}"]), *self.caveats]),
            html_table(*class_table(scores)),
            paragraphs(
                [f"The best and the worst held-out {noun}s. Lines are the truth, and striped areas are predicted."]
            ),
            colour_key(self.catalog.classes, self.catalog.colours),
            figures(
                (each.picture, f"{name}: {self.metric.name} {show_score(each.score or 0)}")
                for name, each in {each.id: each for each in (*examples.best, *examples.worst)}.items()
            ),
            paragraphs(
                [f"More is in {self.folder.report}." if self.folder.report.exists() else f"It is in {self.path}."]
            ),
        ]
        return "".join(parts)

    def predict(self, images: "Images", size: Size | str | None = None) -> Any:
        """What `cloudseg.load(run).predict` gives: uint8 0/1 masks (classes, H, W) for each image.

        Args:
            images: a path, a Pillow image or an RGB array (H, W, channels); or a list, a column or a stack of those.
            size: the masks' (height, width), or "HxW". By default it is each image's own.
        """
        from cloudseg import load

        state = self.folder.finished, stamp_of(self.folder.rule_file)  # It may have been trained further meanwhile.
        if not self._loaded or self._loaded[0] != state:
            self._loaded = state, load(self, trust_code=self.trust_code)
        return self._loaded[1].predict(images, size)

    @property
    def submission(self) -> Path:
        """The file that its test predictions are written to."""
        return self.folder.submission

    @property
    def config(self) -> Config:
        """The settings that it was trained with."""
        return self.folder.config

    @property
    def score(self) -> float | None:
        """The out-of-fold score under the cross-fitted decision rule. It is None until a fold is scored."""
        summary = self.folder.summary
        return summary.score if summary else None

    @property
    def dice(self) -> float | None:
        """The Dice of the same masks, whatever the run's metric."""
        summary = self.folder.summary
        return summary.overall.dice if summary else None

    @property
    def test_score(self) -> float | None:
        """The score on the split that `data.test` named. It is None until that has been scored."""
        kept = self.folder.read_test_scores()
        return kept["score"] if kept.get("folds") == list(map(str, self.folder.finished)) else None

    @property
    def summary(self) -> dict[str, Any] | None:
        """All its scores and its rule, in the form of `summary.json`. It is None until a fold is scored."""
        summary = self.folder.summary
        return summary.to_dict() if summary else None

    @cached_property
    def oof(self) -> OutOfFold:
        """Out-of-fold probabilities by image id: float32 (classes, H, W), at the size that the run is scored at."""
        files = {fold: self.folder.fold(fold).predictions for fold in self.finished_folds}
        return OutOfFold(self.catalog, self.folds, files, self.tier.method, self.config.data.scoring_size)

    @property
    def image_scores(self) -> "pd.DataFrame":
        """A row for each held-out image, by id: its fold, and its scores under the cross-fitted rule."""
        return image_table(self.scored().scores(self.scored_folds))

    # What it is.

    @property
    def name(self) -> str | None:
        """The label that `name=` gave it."""
        return self.folder.label.name

    def is_called(self, text: str) -> bool:
        """Whether `text` is its folder, its name or the start of its hash."""
        by_hash = len(text) > 2 and self.identity.hash.startswith(text)
        return text == self.name or Path(text).name == self.path.name or by_hash

    @cached_property
    def metric(self) -> Metric:
        name = self.config.metric.partition(":")[0]
        # Unless the stored one is trusted, the metric is the one that is here, so that an edit never hides a run.
        digests = self.folder.code_digests if self.trust_code else {}
        with own_code([name], self.folder.code_folder, digests, self.trust_code):
            return metric_named(self.config.metric)

    @cached_property
    def tier(self) -> Tier:
        with own_code([self.config.downsample], self.folder.code_folder, self.folder.code_digests, self.trust_code):
            return self.config.tier

    # Its images and folds.

    @property
    def catalog(self) -> Catalog:
        return self.folder.catalog

    @property
    def folds(self) -> np.ndarray:
        """The fold of each image in the catalog."""
        return self.folder.folds

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @property
    def finished_folds(self) -> list[int]:
        """The numbers of the finished folds that hold images out."""
        return [fold.number for fold in self.folder.finished if fold.number is not None]

    def held_out_rows(self, folds: Sequence[int]) -> np.ndarray:
        """The rows of the catalog that these folds hold out."""
        return np.flatnonzero(np.isin(self.folds, folds))

    def model_for(self, fold: Fold) -> Fold:
        """Its model that another run's `fold` builds on: that of the same fold, or with `fold=full` its first."""
        if not self.holds_out:
            return NOTHING_HELD_OUT
        return Fold(next(iter(self.finished_folds), 0)) if fold == NOTHING_HELD_OUT else fold

    # Its validation.

    @property
    def holds_out(self) -> bool:
        """Whether its validation is its own. That of `fold=full` is borrowed, or there is none."""
        return not self.identity.contents.full

    @property
    def validation(self) -> Validation:
        return validation_of(self.folder)

    @property
    def cross_validated(self) -> "Run | None":
        """The run whose out-of-fold predictions stand for this one's, if there is any."""
        source = self.validation.source
        if source is None:
            return None
        return self if source is self.folder else Run(source.path, trust_code=self.trust_code)

    @property
    def kept_rule(self) -> KeptRule | None:
        """The rule of a run that cannot fit its own, as good as its validation allows. It is None for other runs."""
        validation = self.validation
        if isinstance(validation, HeldOut):
            return None
        kept = self.folder.kept_rule
        if not kept:
            kept = KeptRule(Rule.plain(len(self.catalog.classes), self.folder.family), None, self.metric.by_objects)
        return validation.rule(kept)

    def scored(self) -> "Run":
        """This run, if it has a score. If not, an error says why."""
        if not self.holds_out:
            raise CloudsegError(f"{self.path} has no score: fold=full holds nothing out. Name its run with fold=all.")
        if not self.folder.summary:
            raise CloudsegError(f"{self.path} has no score yet. Finish it with `cloudseg train --resume`.")
        return self

    @property
    def scored_folds(self) -> list[int]:
        summary = self.folder.summary
        return summary.folds if summary else []

    def scores(self, folds: Sequence[int], counts: ThresholdCounts | None = None) -> Scores:
        """The scores of the images that `folds` hold out, under a rule that is cross-fitted on these alone.

        `counts` takes the place of the run's own, as a blend's do.
        """
        counts = self.folder.counts if counts is None else counts
        counts = counts[np.isin(self.folds[counts.rows], folds)]
        held_out = self.catalog.take(counts.rows)
        rule = self.config.rule
        fitting = rule.at_least_one, self.folder.family, rule.caution
        leaked = np.isin(counts.rows, self.folder.holdout.leaked)
        return Scores(counts, held_out, self.folds[counts.rows], self.metric, *fitting, leaked)

    @property
    def caveats(self) -> list[str]:
        """What its score is not true of."""
        cuts = [f"fold {fold} after step {step:,} of {steps:,}" for fold, (step, steps) in self.folder.cuts.items()]
        short = [f"The time limit ended {some(cuts)}. The model and the score are from those steps."] if cuts else []
        leaked = len(self.folder.holdout.leaked)
        leak = f"{self.path.name} trained on relatives of {counted(leaked, 'held-out image')}." if leaked else ""
        return [*filter(None, [self.folder.holdout.scope, leak]), *short]

    @property
    def dropped(self) -> bool:
        """Whether a sweep or a search gave it up, and it has not been trained further since."""
        return self.folder.label.dropped == self.scored_folds

    def drop(self, folds: Sequence[int]) -> None:
        """Mark it as given up after these folds."""
        self.folder.write_label(replace(self.folder.label, dropped=list(folds)))
