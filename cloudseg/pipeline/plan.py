"""Planning an arm, which is all that comes before training: the store, the folds, the run folder and early checks."""

from dataclasses import dataclass

from cloudseg.config.schema import Config
from cloudseg.data.folds import grouped_by, make_folds, read_folds, validation_folds
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import Size
from cloudseg.inference.reproduce import same_predictions
from cloudseg.models.losses import class_weights
from cloudseg.pipeline.added import AddedData
from cloudseg.pipeline.looks import Looks
from cloudseg.runs.create import find_or_create
from cloudseg.runs.fold import FULL, fold_name
from cloudseg.runs.leaks import check_no_leak
from cloudseg.runs.repair import set_aside_damage
from cloudseg.runs.run import Run
from cloudseg.submission.rows import SubmissionRows
from cloudseg.system.console import byte_size, say
from cloudseg.system.errors import CloudsegError, warn
from cloudseg.training.fold import Job
from cloudseg.training.inputs import warn_of_unused_augmentation
from cloudseg.training.optimizers import check_optimizer

_BYTES_FOR_A_MASK_PIXEL = 32
"""Float masks in the loader's queue, the logits, and the loss's terms with their gradients."""
_MASK_BYTES = 2e9
_DICE_METRICS = ("dice", "dice:skip_empty")
"""Under these, a preset's `data.note` says that its competition is scored otherwise."""


@dataclass(eq=False)
class Plan:
    """One arm of a command, ready to train."""

    config: Config
    name: str
    """The overrides that set it apart in a sweep; else empty."""
    store: Store
    added: list[Store]
    """The images of `data.extra` and `data.pseudo`."""
    run: Run
    folds: list[int]
    """The folds that were asked for."""
    pending: list[int]
    """Those of them that are not finished."""

    def job(self, fold: int) -> Job:
        epochs = self.run.epochs
        assert epochs
        label = f"{self.name} fold {fold_name(fold)}".strip()
        return Job(self.config.with_epochs(epochs), self.run.path.absolute(), fold, label)


def make_plan(config: Config, name: str, stores: Stores) -> Plan:
    store = stores(config)
    layout = stores.layout(config.data)
    catalog = store.catalog
    size = store.size if config.tiles.mode == "none" else config.tiles.window  # Mixed sizes are refused here.
    for note in catalog.notes:
        say(note.text)
    if config.data.note and config.metric in _DICE_METRICS:
        say(config.data.note)
    for message in catalog.warnings_at(config.tier.size):
        warn(message)
    if config.backbone.stored:
        warn_of_unused_augmentation(config.augment)
    else:
        _warn_of_large_masks(config, len(catalog.classes), size)
    own_folds = layout.folds_file
    grouped = grouped_by(config.data.group_pattern, catalog)
    catalog = catalog if own_folds else grouped
    if config.data.validation:
        assigned = validation_folds(config.data.validation, catalog)
    else:
        assigned = read_folds(own_folds, catalog) if own_folds else make_folds(catalog, config.folds)
    folds = _chosen_folds(config.fold, 1 if config.data.validation else int(assigned.max()) + 1)
    class_weights(config.loss, catalog)  # Better to hear of these mistakes before the run folder is made.
    check_optimizer(config.with_epochs(1).trainer)
    looks = Looks(config, stores, grouped, assigned)
    if config.model.init_from:
        _check_start(Run(config.model.init_from), looks, folds)
    added = AddedData(config, stores, grouped, assigned, looks)
    added.check(store, folds)
    if config.predict.submit and layout.has_test_images:  # Likewise of a bad test image.
        SubmissionRows.of(layout.sample, config.data, stores(config, "test").catalog, catalog)
    run = find_or_create(config, store, catalog, assigned, added.hashes, lambda old: same_predictions(old, store))
    set_aside_damage(run, folds)
    if config.name:
        run.write_label(name=config.name)
    pending = [fold for fold in folds if not run.fold(fold).finished]
    done = f" ({len(folds) - len(pending)} of {len(folds)} folds already finished)" if pending != folds else ""
    say(f"Run: {run.path}{done}")
    added.write(run, pending)
    return Plan(config, name, store, added.sets, run, folds, pending)


def _check_start(origin: Run, looks: Looks, folds: list[int]) -> None:
    """Refuse a certain leak from `model.init_from`, and warn of one that is judged by looks."""
    for fold in folds:
        check_no_leak("model.init_from", origin, looks.own, looks.folds, fold)
    if leak := looks.leak_from("model.init_from", origin, folds):
        warn(f"model.init_from: {leak}, so the score will be too high. Start from a run that was trained without them.")


def _warn_of_large_masks(config: Config, classes: int, size: Size) -> None:
    needed = config.trainer.batch_size * classes * size[0] * size[1] * _BYTES_FOR_A_MASK_PIXEL
    if classes > 8 and needed > _MASK_BYTES:
        warn(
            f"With {classes} classes, a batch's masks and losses take about {byte_size(needed)} of memory. If that is "
            f"too much, lower {'resize' if config.tiles.mode == 'none' else 'tiles.size'}, or set "
            f"trainer.batch_size={max(1, int(config.trainer.batch_size * _MASK_BYTES / needed))}."
        )


def _chosen_folds(choice: str, count: int) -> list[int]:
    if choice == "full":
        return [FULL]
    if choice != "all" and int(choice) >= count:
        raise CloudsegError(f"fold={choice}, but there are {count} folds. Choose 0 to {count - 1}, all or full.")
    return list(range(count)) if choice == "all" else [int(choice)]
