"""Setting up an arm, which is all that comes before training: the store, the folds, the run folder and early checks."""

from dataclasses import dataclass, replace
from pathlib import Path

from cloudseg.added.shares import AddedData
from cloudseg.added.training_data import TrainingData
from cloudseg.config.schema import Config
from cloudseg.data.finding.other_files import notes_on_splits
from cloudseg.data.groups.assignment import assign_folds
from cloudseg.data.groups.folds import excluded
from cloudseg.data.groups.kin import Assignment, Kin
from cloudseg.data.groups.search import related_within
from cloudseg.data.groups.traces import Traces
from cloudseg.data.labels.plausibility import refuse_odd_labels
from cloudseg.data.sources.advice import tried_advice
from cloudseg.data.stores.shared import Stores
from cloudseg.experiments.safe_views import with_safe_views
from cloudseg.loading.training import training_items
from cloudseg.models.losses import class_weights
from cloudseg.runs.create import check_same_sources, find_or_create
from cloudseg.runs.fold import Fold, chosen_folds
from cloudseg.runs.folder import read_label
from cloudseg.runs.names import run_folders
from cloudseg.runs.repair import set_aside_damage
from cloudseg.runs.run import Run
from cloudseg.submission.rows import SubmissionRows
from cloudseg.system.console import say
from cloudseg.system.errors import some, warn
from cloudseg.training.callbacks import check_callbacks
from cloudseg.training.fold import Job, stretch_label
from cloudseg.training.inputs import kind_of_inputs
from cloudseg.training.optimizers import check_optimizer
from cloudseg.training.pacing import Pace

_DICE_METRICS = ("dice", "dice:skip_empty")
"""Under these, a preset's `data.note` says that its competition is scored otherwise."""


@dataclass(eq=False)
class Arm:
    """One arm of a command, ready to train."""

    config: Config
    name: str
    """The overrides that set it apart in a sweep; else empty."""
    data: TrainingData
    run: Run
    folds: list[Fold]
    """The folds that were asked for."""
    pending: list[Fold]
    """The folds that were asked for and are not complete."""
    pace: Pace | None = None
    """For the next job, if this command has chosen the schedule and trains its folds in turn."""

    def _label(self, fold: Fold) -> str:
        return (
            f"{self.name} {'model' if self.run.config.data.validation and fold.number == 0 else f'fold {fold}'}".strip()
        )

    @property
    def work(self) -> dict[str, float]:
        """Each job that is still to be done, by its label, with its epochs."""
        epochs, stretch = self.run.folder.epochs or 0, self.config.trainer.final_stretch
        folds = {self._label(fold): float(epochs) for fold in self.pending}
        return folds | {stretch_label(label): stretch * epochs for label in folds if self.run.holds_out}

    def job(self, fold: Fold) -> Job:
        epochs = self.run.folder.epochs
        assert epochs
        pace, self.pace = self.pace, None
        return Job(self.config.with_epochs(epochs), self.run.path.absolute(), fold, self._label(fold), pace)


def set_up_arm(config: Config, name: str, stores: Stores) -> Arm:
    layout = stores.layout(config.data)
    if layout.has_labels:
        stores.source(config).kind.check_settings(config)
    store = stores(config)
    catalog = store.catalog
    config = config if config.resumes else with_safe_views(config, catalog)
    catalog.kind.check_store(store)
    size = training_items(config, store).size if config.tiles.mode == "none" else config.tiles.window  # It may refuse.
    for note in (*catalog.notes, *notes_on_splits(layout.splits)):
        say(note)
    if config.data.note and config.metric in _DICE_METRICS:
        say(config.data.note)
    if not config.resumes:
        with tried_advice():
            refuse_odd_labels(catalog, config.data)
    for message in catalog.warnings_at(config.tier.size):
        warn(message)
    kind_of_inputs(config).warn_of_settings(config, catalog.target, size)
    traces = stores.traces(config, store)
    run = Run(config.resumes) if config.resumes else None
    assignment = (
        _recorded_folds(run, traces, config.cache.folder) if run else assign_folds(config, layout, catalog, traces)
    )
    for line in assignment.notes:
        say(line)
    catalog, holdout, folds = assignment.catalog, assignment.holdout, chosen_folds(config.fold, assignment.count)
    if run and "fold" not in config.typed:  # An earlier command may have begun others.
        folds += [fold for fold in run.folder.started if fold not in folds]
    left_out = excluded(config.trainer.exclude, catalog)
    if left_out.any() and all(fold.holds_out(holdout.folds)[left_out].all() for fold in folds):
        warn(f"trainer.exclude changes nothing: the {catalog.noun}s that it names are held out anyway.")
    for fold in folds if catalog.is_divided else ():  # This refuses tiles that fit nowhere.
        training_items(config, store.subset(holdout.trained_on(fold.number) & ~left_out))
    class_weights(config.loss, catalog)  # Better to hear of these mistakes before the run folder is made.
    check_optimizer(config.with_epochs(1).trainer)
    check_callbacks(config.trainer)
    data = TrainingData.open(config, stores)
    added = AddedData(config, stores, data, catalog, holdout, traces)
    if run:
        check_same_sources(run, config, added.teacher, added.extra)
    if unchecked := [fold for fold in folds if not (run and fold in run.folder.started)]:
        added.check(unchecked)
    if config.predict.submit and layout.has_test_images:  # Likewise of a bad test image.
        SubmissionRows.of(layout.sample, config.data, stores.test_catalog(config), catalog)
    settled = replace(config, data=replace(config.data, validation=assignment.validation))
    run = run or find_or_create(settled, store, catalog, holdout, added.hashes)
    set_aside_damage(run.folder, folds)
    if config.name:
        _give_name(run, config.name, is_alone=not name)
    pending = [fold for fold in folds if not run.folder.fold(fold).is_complete]
    done = f" ({len(folds) - len(pending)} of {len(folds)} folds already finished)" if pending != folds else ""
    done = " (already finished)" if done and run.config.data.validation else done
    say(f"Run: {run.path}{done}")
    added.write(run.folder, pending)
    return Arm(config, name, data, run, folds, pending)


def _give_name(run: Run, name: str, is_alone: bool) -> None:
    """The runs of a sweep are meant to share their name."""
    others = [folder for folder in run_folders(run.path.parent) if folder != run.path and is_alone]
    if namesakes := [folder for folder in others if read_label(folder).name == name]:
        warn(
            f"{some(namesakes, 3)} is named {name} too, so commands cannot tell the runs apart by it. Give them this "
            "run's folder, or repeat this command with another name."
        )
    run.folder.write_label(replace(run.folder.label, name=name))


def _recorded_folds(run: Run, traces: Traces, cache: Path) -> Assignment:
    """The folds that a run was made with. Those of an earlier release may divide relatives, which is then said."""
    catalog, holdout, split = run.catalog, run.folder.holdout, run.config.data.validation
    if not (catalog.is_divided or holdout.scope or holdout.leaked):
        related = related_within(traces, cache)
        bonds = [*related.groups, *related.pairs]
        to_give_up, _, example = Kin(catalog, related, 1).apart(holdout.folds, range(run.fold_count), bonds)
        if any(holdout.trained_on(fold)[rows].any() for fold, rows in to_give_up.items()):
            warn(
                f"This run's own folds divide relatives, so its score is too high: {example}. Without --resume, a "
                "new run keeps them together."
            )
    return Assignment(catalog, holdout, split)
