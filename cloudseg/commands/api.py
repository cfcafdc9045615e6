"""`cloudseg.train`, and the `train` command behind it."""

import os
import shlex
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cloudseg.commands.overrides.compose import expand, is_launcher_setting
from cloudseg.commands.overrides.presets import configure
from cloudseg.commands.resume import remember, resumed
from cloudseg.config.overrides import key_of
from cloudseg.config.schema import Config
from cloudseg.data.stores.shared import Stores
from cloudseg.runs.run import Run
from cloudseg.runtime.stopping import Stop
from cloudseg.scoring.metrics import metric_named
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, counted, warn
from cloudseg.system.threads import importing

if TYPE_CHECKING:
    from cloudseg.experiments.sweep import Outcome

_A_RECIPE = ("experiment", "trainer.epochs")
"""A command with one of these keys has had its length chosen."""
_FEW_UPDATES = 200


def train(*overrides: str, resume: str | os.PathLike[str] | Run | None = None) -> Run:
    """Prepare, train, score and submit, as `cloudseg train` does with these overrides.

    If `trainer.max_minutes` runs out, the run has a score and a model from the steps that there were, and can go on.

    Args:
        overrides: settings as on the command line, such as "experiment=instant" and "data.root=FOLDER".
        resume: a run to go on with, from its own settings. The overrides may then only be paths, hardware and the like.
    """
    outcome = train_arms(overrides, multirun=False, resume=resume.path if isinstance(resume, Run) else resume)
    if outcome.signal:
        signal.raise_signal(outcome.signal)  # The work is saved; now let the signal do what it would have done.
    return outcome.runs[0]


def train_arms(
    overrides: Sequence[str], multirun: bool, drop: bool = False, resume: str | os.PathLike[str] | None = None
) -> "Outcome":
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # Read as torch loads. What mps lacks runs on the CPU.
    began = time.time()
    arms, recorded = expand(overrides, multirun), None
    if resume and (multirun or drop):
        raise CloudsegError("--resume goes on with one run. For a sweep, run its command again.")
    if resume:
        config, run = resumed(resume, overrides)
        configs, recorded = {"": config}, run.catalog
    else:
        configs = {name: configure(each) for name, each in arms.items()}
    for config in configs.values():  # A bad size or metric is refused here, before anything is decoded.
        config.tier  # noqa: B018
        metric_named(config.metric)
    for_launcher = [each for each in next(iter(arms.values())) if is_launcher_setting(each)]
    on_cluster = any(each.partition("=")[2] != "basic" for each in for_launcher)
    first = next(iter(configs.values()))
    stop = Stop.after(first.trainer.max_minutes, began)
    stores = Stores(configs.values(), recorded)
    if not on_cluster:
        with importing("cloudseg.experiments.sweep"):  # Loading torch takes seconds, and preparing needs none of it.
            stores.open_all()
    from cloudseg.commands.conclusion import conclude
    from cloudseg.commands.overrides.slurm import cluster_launcher
    from cloudseg.experiments import sweep
    from cloudseg.experiments.dropping import train_and_drop
    from cloudseg.experiments.final_score import read_test_split, score_test_split

    if (
        first.data.name == "generic"
        and not resume
        and not any(key_of(each).startswith(_A_RECIPE) for each in overrides)
    ):
        _suggest_auto(first, stores)
    tests = {name: read_test_split(config, stores) for name, config in configs.items()}  # So that faults show now.

    train = partial(
        sweep.train, launcher=cluster_launcher(for_launcher) if on_cluster else None, stores=stores, stop=stop
    )
    outcome = train_and_drop(configs, train) if drop else train(configs)
    if resume and not outcome.failed:
        remember(run, overrides)
        outcome = replace(outcome, by_arm={name: Run(each.path) for name, each in outcome.by_arm.items()})

    if multirun and outcome.runs and not outcome.stopped:
        _compare(outcome.runs, Path(first.output))
    ended = {name: run for name, run in outcome.by_arm.items() if run.folder.finished and not outcome.signal}
    for name, run in ended.items():
        if (test := tests[name]) and not run.folder.label.dropped:
            score_test_split(run, configs[name].data.test or "", test, f"{name}: " if name else "")
    for name, run in ended.items() if not on_cluster else ():
        typed = None if multirun or outcome.stopped or resume else overrides
        conclude(run, configs[name], stores, not multirun, typed)
    if outcome.stopped:
        _say_how_to_go_on(outcome, multirun)
    if outcome.failed:
        raise CloudsegError(
            f"{counted(len(outcome.failed), 'arm')} failed, as shown above: {'; '.join(outcome.failed)}."
        )
    return outcome


def _suggest_auto(config: Config, stores: Stores) -> None:
    say("These are default settings. experiment=auto chooses them for this data, and usually scores far higher.")
    with suppress(CloudsegError):  # It is reported with its arm.
        images = len(stores(config)) * (config.folds - 1) // config.folds
        updates = config.trainer.epoch_count * max(1, images // config.trainer.batch_size)
        if updates < _FEW_UPDATES and config.tiles.mode == "none":
            warn(f"This makes only {updates} updates, which is too few. Add experiment=auto, or raise trainer.epochs.")


def _say_how_to_go_on(outcome: "Outcome", multirun: bool) -> None:
    cause = signal.Signals(outcome.signal).name if outcome.signal else "trainer.max_minutes"
    say(f"\nStopped by {cause}, with the work saved.")
    for run in {run.path: run for run in outcome.runs}.values() if outcome.signal else ():
        if folds := run.folder.finished:
            command = shlex.join(["cloudseg", "submit", str(run.path), "--out", "submission.csv"])
            say(f"For test predictions from its {counted(len(folds), 'finished fold')}: {command}")
    if multirun or not outcome.runs:
        say("Run the same command again to go on from where it stopped.")
    else:
        command = shlex.join(["cloudseg", "train", "--resume", str(outcome.runs[0].path)])
        say(f"To go on from there, run the same command again, or:\n  {command}")


def _compare(runs: Sequence[Run], output: Path) -> None:
    from cloudseg.comparison.comparison import Comparison

    try:
        comparison = Comparison(runs)
    except CloudsegError as error:  # A sweep over data sets or folds is no mistake, but has no verdict.
        say(f"\nNo comparison. {error}")
        return
    say(f"\n{comparison}")
    comparison.write_report(output / "report.html")
    say(f"Report: {output / 'report.html'}")
