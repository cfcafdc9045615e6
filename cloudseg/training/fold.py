"""Training one fold from start to finish: this puts the loop and its collaborators together from a configuration."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cloudseg.added.training_data import TrainingData
from cloudseg.config.schema import Config
from cloudseg.data.groups.folds import excluded
from cloudseg.models.network import Network
from cloudseg.models.weights import give_weights, on_host, save_model
from cloudseg.runs.fold import NOTHING_HELD_OUT, Fold
from cloudseg.runs.fold_folder import FoldFolder
from cloudseg.runs.folder import RunFolder
from cloudseg.runs.own_code import check_code_unchanged
from cloudseg.runs.run import Run
from cloudseg.runtime.free_cores import giving_way
from cloudseg.runtime.hardware import Hardware, memory_advice
from cloudseg.runtime.ranks import Ranks
from cloudseg.runtime.stopping import Stop
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.metrics import metric_named
from cloudseg.scoring.predictions import prediction_writer
from cloudseg.system.errors import CloudsegError, counted
from cloudseg.system.files import Interrupted, locked, remove_leftovers
from cloudseg.training.callback import TrainingFold
from cloudseg.training.checkpoint import Checkpointer
from cloudseg.training.feed import Feed
from cloudseg.training.head_start import head_start_weights, rows_for
from cloudseg.training.initial_state import InitialState, find_initial_state, find_stretch_state, new_network
from cloudseg.training.inputs import inputs_for
from cloudseg.training.loop import Loop
from cloudseg.training.meter import Meter
from cloudseg.training.monitor import Monitor
from cloudseg.training.optimizers import make_curve
from cloudseg.training.pacing import Pace, Pacer
from cloudseg.training.state import Schedule, TrainState, make_state
from cloudseg.training.validation import HeldOutImage, Validator


@dataclass(frozen=True)
class Job:
    """One fold to train: all that another process needs to be told."""

    config: Config
    """Its `trainer.epochs` is a number."""
    run_path: Path
    fold: Fold
    label: str
    """What its lines of output start with."""
    pace: Pace | None = None
    """It is given if this fold may choose the number of epochs anew."""
    is_stretch: bool = False
    """Whether it is the fold's final stretch, which holds nothing out."""

    def stretch(self, epochs: int) -> "Job":
        """What follows once the fold has trained for `epochs` and is scored."""
        config = replace(self.config, trainer=self.config.with_epochs(epochs).trainer.for_the_stretch)
        return Job(config, self.run_path, self.fold, stretch_label(self.label), is_stretch=True)

    def begin(self, run: RunFolder, data: TrainingData) -> tuple[Network, InitialState]:
        run.forget_scores(self.fold)
        if self.is_stretch:
            return find_stretch_state(self.config, run, self.fold, data)
        check_code_unchanged(run, self.config)
        return find_initial_state(self.config, run, self.fold, data)


def stretch_label(label: str) -> str:
    return f"{label}, final stretch"


def train_fold(job: Job, data: TrainingData, ranks: Ranks, stop: Stop) -> bool:
    """Train a fold, or resume it. Returns True once it is complete, and False if `stop` came first.

    If the time limit stops a run that has no model yet, the fold is scored and saved as it is. It can still go on.
    """
    if not _train(job, data, ranks, stop):
        return False
    if not job.config.trainer.final_stretch or job.fold == NOTHING_HELD_OUT:
        return True
    epochs = ranks.from_leader(RunFolder(job.run_path).epochs if ranks.leads else None)  # Pacing may have changed it.
    assert epochs
    return _train(job.stretch(epochs), data, ranks, stop)


def _train(job: Job, data: TrainingData, ranks: Ranks, stop: Stop) -> bool:
    config = job.config
    store = data.own
    hardware = Hardware.of(config.trainer, ranks.device_index)
    with ExitStack() as stack, memory_advice(config.trainer):
        network = initial = run = folder = None
        finished = False
        if ranks.leads:
            run = RunFolder(job.run_path)
            folder = run.fold(job.fold).final if job.is_stretch else run.fold(job.fold)
            ours = stack.enter_context(locked(folder.path, give_up=lambda: stop.due))
            finished = folder.is_scored and not folder.cut  # Another copy of the command may have got there first.
            if ours and not finished:
                stack.enter_context(folder.recording_failure())
                remove_leftovers(folder.path)
                network, initial = job.begin(run, data)
        initial, finished = ranks.from_leader((initial, finished))
        if initial is None:
            return finished
        if initial.data_hash != store.catalog.digest:
            raise CloudsegError(f"Rank {ranks.rank} has other data than rank 0. Give every node the same files.")
        network = network or new_network(config, job.fold, store, pretrained=False)
        give_weights(network, initial.weights, config.model.arch)

        fold = NOTHING_HELD_OUT if job.is_stretch else job.fold
        held_out = fold.holds_out(initial.holdout.folds)
        left_out = ~initial.holdout.trained_on(fold.number) | excluded(config.trainer.exclude, store.catalog)
        if left_out.all() and not data.added:
            raise CloudsegError(f"trainer.exclude leaves {job.label} no image to train on. Name fewer.")
        loader = None
        with suppress(Interrupted):
            inputs = inputs_for(config, network, store, hardware, interrupted=lambda: bool(stop.signal))
            loader = inputs.loader(data.without(left_out, initial.added), job.fold.seed)
        if ranks.total(loader is None) or loader is None:
            ranks.agree(stop, save=False)
            return False
        if run and not job.is_stretch:
            inputs.record(run, job.fold)
        is_new = not (initial.trained or initial.train_state or left_out.all())
        if run and is_new and config.trainer.head_start:  # DDP gives the leader's weights to the other ranks.
            part = store.subset(rows_for(run.catalog, ~left_out, config.trainer.head_start_images))
            inputs.network.load_state_dict(head_start_weights(config, network, part, job.fold, hardware))

        monitor = stack.enter_context(Monitor(job.label, metric_named(config.metric).name, config.trainer, folder))
        validation = Validator(config, inputs, store, np.flatnonzero(held_out), ranks)
        feed = Feed(loader, config.trainer, ranks)
        loop = _make_loop(job, make_state(config, inputs.network, feed, hardware, ranks), feed, initial, monitor)
        if job.pace and run and ranks.size == 1 and not initial.train_state:
            loop.pacer = Pacer(job.pace, run)
        if stop.deadline and hardware.device.type == "cpu":
            loop.free_cores = stack.enter_context(giving_way())
        stack.enter_context(loop.checkpointer)
        items = counted(len(loader.store), store.catalog.kind.item_noun if config.tiles.mode == "none" else "tile")
        name = f"{'stretch' if job.is_stretch else 'fold'}-{job.fold}"
        training = TrainingFold(name, inputs.network.body, loop.state.optimizer, Run(job.run_path) if run else None)
        monitor.begin(
            training, items, counted(validation.count, store.catalog.noun), hardware, ranks.size, initial.note
        )
        cut = None
        if not initial.trained and not loop.fit(validation, stop):
            if not ranks.from_leader(bool(run and not stop.signal and _needs_a_model(run, job.fold))):
                return False
            cut = loop.cut_short()
        _finish(loop, validation, folder, run.stored_weights(job.fold) if run else None, cut)
        return not cut


def _needs_a_model(run: RunFolder, fold: Fold) -> bool:
    """Beside a complete fold, one that has had a few steps would only lower the score and spoil the mean."""
    return fold in run.finished or not any(run.fold(each).is_complete for each in run.finished)


def _make_loop(job: Job, state: TrainState, feed: Feed, initial: InitialState, monitor: Monitor) -> Loop:
    trainer = job.config.trainer
    if initial.train_state:
        state.load_state_dict(initial.train_state)
        progress = initial.progress  # Another release may have cut an epoch into other tiles, and so into other steps.
        within = progress.step - (progress.log[-1]["step"] if progress.log else 0)
        progress.step = len(progress.log) * feed.steps + min(within, feed.steps)
    return Loop(
        state=state,
        schedule=Schedule(make_curve(trainer, feed.steps), (job.config.seed, job.fold.seed)),
        feed=feed,
        meter=Meter(initial.progress, state.hardware, state.ranks, trainer.lr),
        checkpointer=Checkpointer(monitor.fold, state, initial.progress, trainer.save_seconds),
        monitor=monitor,
    )


def _finish(
    loop: Loop,
    validation: Validator,
    folder: FoldFolder | None,
    stored_weights: Path | None,
    cut: tuple[int, int] | None,
) -> None:
    """Save the model and its predictions. Those are renamed into place last: a fold that has them is finished."""
    network = loop.state.result
    log = loop.meter.progress.log

    def report(scores: dict[str, float]) -> None:
        if log:  # It may have been lost, along with the checkpoint.
            loop.monitor.epoch([*log[:-1], log[-1] | scores])

    if not folder:
        return report(validation.final(network, sink=lambda held_out: None))  # Its predictions go to the leader.
    counts = []
    with prediction_writer(folder.predictions) as write:

        def keep(held_out: HeldOutImage) -> None:
            write(held_out.row, held_out.encoded)
            counts.append(held_out.counts)

        scores = validation.final(network, keep)
        if counts:  # fold=full and a final stretch hold nothing out.
            ThresholdCounts.join(counts).save(folder.counts)
        loop.checkpointer.wait()
        report(scores)
        folder.note_cut(cut or folder.cut)
        (folder.path / "hashes.json").unlink(missing_ok=True)
        save_model(folder.model, on_host(network))
        folder.seal([folder.model, *filter(None, [stored_weights])])
    folder.note_cut(cut)
    if not cut:
        folder.checkpoints[1].unlink(missing_ok=True)
