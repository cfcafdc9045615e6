"""What `cloudseg train` says around the training: each run's report, a sweep's verdict, and what to do next."""

import shlex
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cloudseg.comparison.advice import NextStep, next_step, to_predict, to_submit
from cloudseg.comparison.comparison import Comparison
from cloudseg.comparison.errors import Errors
from cloudseg.comparison.gallery import Pixels
from cloudseg.comparison.pixels import from_store
from cloudseg.config.schema import Config
from cloudseg.data.stores.shared import Stores
from cloudseg.experiments.sweep import Outcome
from cloudseg.runs.run import Run
from cloudseg.runtime.stopping import Stop
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, counted, warn
from cloudseg.training.callbacks import callbacks_for

_FEW_UPDATES = 200


class Ending(NamedTuple):
    """A job that is done but for its report."""

    outcome: Outcome
    scored: dict[str, tuple[Run, Config]]
    """The arms that have a model."""
    stores: Stores
    unfinished: str | None
    """If it was stopped, what to say of that."""


def conclude(ending: Ending, typed: Sequence[str] | None, multirun: bool, is_here: bool) -> None:
    """The runs of a cluster are not here, and get no report."""
    for run, config in ending.scored.values() if is_here else ():
        _conclude(run, config, ending.stores, not multirun, None if ending.unfinished else typed)
    if ending.unfinished:
        say(ending.unfinished)


def _conclude(run: Run, config: Config, stores: Stores, is_alone: bool, typed: Sequence[str] | None) -> None:
    """An arm of a sweep gets its report only on request. Given the `typed` overrides, a next step is advised."""
    wants_report = is_alone if config.report is None else config.report
    advice = None
    if not run.holds_out:
        advice = None if typed is None else to_predict(run, "To use the model:")
    elif wants_report or typed is not None:
        errors = Errors.of(run)
        advice = None if typed is None else next_step(errors, typed)
        if wants_report:
            report_on(errors, from_store(run, stores(config), stores.source(config).images), advice)
    if is_alone and config.predict.submit:
        _advise(to_submit(run, stores.layout(config.data)))
    _advise(advice)


def tell_callbacks(run: Run, config: Config) -> None:
    for callback in callbacks_for(config.trainer):
        callback.on_run_end(run)


def report_on(errors: Errors, pixels: Pixels, advice: NextStep | None) -> None:
    from cloudseg.comparison.report import write_run_report

    try:
        write_run_report(errors, pixels, errors.run.folder.report, advice=advice)
    except CloudsegError as error:  # The model and its score are saved, and stand.
        warn(f"No report was written. {error}")
    else:
        say(f"Report: {errors.run.folder.report}")


def _advise(advice: NextStep | None) -> None:
    if advice:
        say(f"\n{advice.reason}\n  {advice.command}")


def how_to_go_on(outcome: Outcome, stop: Stop, multirun: bool) -> str:
    limit = "trainer.pause_minutes" if stop.pause and stop.first == stop.pause else "trainer.max_minutes"
    lines = [f"\nStopped by {signal.Signals(outcome.signal).name if outcome.signal else limit}, with the work saved."]
    for run in {run.path: run for run in outcome.runs}.values() if outcome.signal else ():
        if folds := run.folder.finished:
            command = shlex.join(["cloudseg", "submit", str(run.path), "--out", "submission.csv"])
            lines.append(f"For test predictions from its {counted(len(folds), 'finished fold')}: {command}")
    if multirun or not outcome.runs:
        return "\n".join([*lines, "Run the same command again to go on from where it stopped."])
    command = shlex.join(["cloudseg", "train", "--resume", str(outcome.runs[0].path)])
    return "\n".join([*lines, f"To go on from there, run the same command again, or:\n  {command}"])


def compare_arms(runs: Sequence[Run], output: Path) -> None:
    try:
        comparison = Comparison(runs)
    except CloudsegError as error:  # A sweep over data sets or folds is no mistake, but has no verdict.
        say(f"\nNo comparison. {error}")
        return
    say(f"\n{comparison}")
    comparison.write_report(output / "report.html")
    say(f"Report: {output / 'report.html'}")


def suggest_auto(config: Config, stores: Stores) -> None:
    say("These are default settings. experiment=auto chooses them for this data, and usually scores far higher.")
    with suppress(CloudsegError):  # It is reported with its arm.
        images = len(stores(config)) * (config.folds - 1) // config.folds
        updates = config.trainer.epoch_count * max(1, images // config.trainer.batch_size)
        if updates < _FEW_UPDATES and config.tiles.mode == "none":
            warn(f"This makes only {updates} updates, which is too few. Add experiment=auto, or raise trainer.epochs.")
