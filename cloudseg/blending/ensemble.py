"""The Ensemble: finished runs whose predictions are blended, with the blend's out-of-fold scores and rule."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

import numpy as np

from cloudseg.blending.blend import Blend, Member
from cloudseg.config.schema import counts_objects
from cloudseg.geometry.resize import Size
from cloudseg.runs.comparable import BLEND, check_comparable, shared_folds
from cloudseg.runs.fold_folder import REMAKE
from cloudseg.runs.run import Run
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.predictions import Prediction, PredictionFile
from cloudseg.scoring.rule import Rule
from cloudseg.scoring.scores import Scores
from cloudseg.scoring.summary import Summary
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import Damaged
from cloudseg.system.progress import progress
from cloudseg.system.threads import bounded_map, few_cores

_OPEN_FILES = 100
"""A folder of runs may have more files of predictions than a process may hold open."""


class Ensemble:
    """One run alone is an ensemble of one. A run that is named twice counts twice.

    Args:
        for_masks: the runs whose probability maps are averaged.
        for_presence: the runs that say which classes are present. By default they are the same ones.
    """

    def __init__(self, for_masks: Sequence[Run], for_presence: Sequence[Run] = ()) -> None:
        by_path = {run.path.resolve(): run for run in [*for_masks, *for_presence]}
        self.models = list(by_path.values())
        """The runs that predict new images."""
        self.runs = [run.cross_validated or run.scored() for run in self.models]
        """For each model, the run with its out-of-fold predictions. For `fold=full`, it is the cross-validated one."""
        self.lead = self.runs[0]
        """The run whose options hold for the blend."""
        for run in dict.fromkeys([*self.models, *self.runs]):
            check_whole(run)
        check_comparable(self.runs, BLEND)
        self.folds = shared_folds([run.finished_folds for run in self.runs], BLEND)
        self._files = lru_cache(maxsize=max(2, _OPEN_FILES // len(self.runs)))(self._open_files)
        for fold in self.folds:  # A damaged file is named before any work is done.
            self._files(fold)
        masks, presence = ([run.path.resolve() for run in runs] for runs in (for_masks, for_presence or for_masks))
        self.weights = [(masks.count(path), presence.count(path)) for path in by_path]
        """Each run's weight in the masks, and its weight in presence."""

    def _open_files(self, fold: int) -> list[PredictionFile]:
        return [PredictionFile(run.folder.fold(fold).predictions) for run in self.runs]

    @cached_property
    def blend(self) -> Blend:
        members = [Member(run.tier.method, run.config.rule, *each) for run, each in zip(self.runs, self.weights)]
        return Blend(members, self.lead.config.data.scoring_size)

    @cached_property
    def rows(self) -> list[int]:
        """The held-out images, as rows of the lead's catalog."""
        return self.lead.held_out_rows(self.folds).tolist()

    @cached_property
    def _own_rows(self) -> list[dict[int, int]]:
        """Each run's own row for each of those. Runs that were trained on other images number them otherwise."""
        return [dict(zip(self.rows, run.held_out_rows(self.folds).tolist())) for run in self.runs]

    def prediction(self, member: int, row: int, size: Size) -> Prediction:
        """One member's prediction for a held-out image, at `size`."""
        stored = self._files(self.lead.folds[row])[member][self._own_rows[member][row]]
        return stored.restore(self.blend.members[member].method, self.lead.catalog.entries[row].size, size)

    def out_of_fold(self, row: int) -> Evidence:
        """The blended prediction for one training image, by the models that held it out."""
        source = self.lead.catalog.entries[row].size
        size = self.blend.scoring_size or source
        return self.blend.evidence([self.prediction(member, row, size) for member in range(len(self.runs))], source)

    def truth(self, row: int) -> Truth:
        return Truth.of(self.lead.catalog, row, self.blend.scoring_size, self.lead.metric)

    @cached_property
    def is_scored(self) -> bool:
        """Whether this is one run whose folder holds its current scores and rule."""
        return len(self.runs) == 1 and self.lead.folder.scores_are_current

    @cached_property
    def counts(self) -> ThresholdCounts:
        return self.lead.folder.counts if self.is_scored else self._count()

    @cached_property
    def scores(self) -> Scores:
        return self.lead.scores(self.folds, self.counts)

    @property
    def rule(self) -> Rule:
        """The decision rule for new images. A scored run's is read from its folder."""
        return self._stored_summary.rule if self._stored_summary else self.scores.final_rule

    @cached_property
    def _stored_summary(self) -> Summary | None:
        return self.lead.folder.summary if self.is_scored else None

    @cached_property
    def summary(self) -> Summary:
        """The out-of-fold scores and the rule. A scored run's are read from its folder."""
        config = self.lead.config
        return self._stored_summary or Summary.of(self.scores, config.metric, config.data.scoring_size)

    @property
    def by_objects(self) -> bool:
        """Whether its metric counts objects. The counts show that, so a user's own metric need not be here."""
        return self.counts.object_points.size > 0 and counts_objects(self.lead.config.metric)

    def _count(self) -> ThresholdCounts:
        kept = [self.lead.folder.fold(fold).counts for fold in self.folds]
        if len(self.runs) == 1:
            with suppress(Damaged):  # They are only a short cut.
                counts = ThresholdCounts.join([ThresholdCounts.load(path, REMAKE) for path in kept])
                return counts[np.argsort(counts.rows)]
        metric = self.lead.metric
        family = self.lead.folder.family
        rows = self.rows

        def count(row: int) -> ThresholdCounts:
            return ThresholdCounts.of(row, self.out_of_fold(row), self.truth(row), metric, family)

        by_image = bounded_map(count, rows, self.lead.catalog.most_pixels, few_cores())
        return ThresholdCounts.join(list(progress(by_image, len(rows), "Scoring")))


def check_whole(run: Run) -> None:
    """Check that every fold that the run was scored on is still there, so that a blend never shrinks unseen."""
    run.folds  # noqa: B018 - Reading the split checks it.
    for fold in map(run.folder.fold, run.scored_folds):
        for file in (fold.model, fold.predictions, fold.final.model, fold.final.predictions):
            if not file.exists():
                raise CloudsegError(f"{file} is missing. Restore it, or run that fold's training command again.")
    if not run.folder.finished:
        raise CloudsegError(f"{run.path} has no finished fold. Run its training command again to finish it.")
