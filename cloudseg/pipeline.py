"""The job, in the order in which it happens: open, plan, prepare, fit, score and report.

`cloudseg train` and `cloudseg.train` both come here. Torch takes seconds to load, so what needs it is imported in the
step that uses it, and it loads while the data is prepared.
"""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cloudseg.config.overrides import key_of
from cloudseg.config.schema import Config
from cloudseg.data.stores.shared import Stores
from cloudseg.overrides.compose import expand, is_launcher_setting, to_config
from cloudseg.overrides.presets import configure, is_auto, unplanned
from cloudseg.overrides.resume import remember, resumed
from cloudseg.planning import climb
from cloudseg.planning.auto import Planning
from cloudseg.runs.run import Run
from cloudseg.runtime.stopping import Stop
from cloudseg.scoring.metrics import metric_named
from cloudseg.system.errors import CloudsegError, Diverged, counted
from cloudseg.system.threads import importing

if TYPE_CHECKING:
    from cloudseg.experiments.conclusion import Ending
    from cloudseg.experiments.sweep import Outcome

_A_RECIPE = ("experiment", "trainer.epochs")
"""A command with one of these keys has had its length chosen."""


def train(
    overrides: Sequence[str], multirun: bool = False, drop: bool = False, resume: str | os.PathLike[str] | None = None
) -> "Outcome":
    """Run the job for one arm, for each arm of a sweep, or for the run that `resume` names."""
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # Read as torch loads. What mps lacks runs on the CPU.
    began, arms = time.time(), expand(overrides, multirun)
    if resume and (multirun or drop):
        raise CloudsegError("--resume goes on with one run. For a sweep, run its command again.")
    for_launcher = [each for each in next(iter(arms.values())) if is_launcher_setting(each)]
    on_cluster = any(each.partition("=")[2] != "basic" for each in for_launcher)
    # The arms of a sweep must not differ by the luck of their trials, nor may the nodes of one run.
    planning = Planning(runs_trials=not (multirun or on_cluster or "RANK" in os.environ), began=began)

    def job(arms: Mapping[str, Sequence[str]]) -> "Ending":
        while True:
            try:
                return _job(arms, planning, for_launcher if on_cluster else (), multirun, drop, resume)
            except Diverged as error:
                if not planning.take_next(error):
                    raise

    if planning.runs_trials and is_auto(overrides) and not resume:
        given = to_config([each for each in arms[""] if key_of(each) in climb.KEYS])
        ending = climb.climb(lambda own: job({"": own}), arms[""], given, planning)
    else:
        ending = job(arms)

    # Report.
    from cloudseg.experiments.conclusion import conclude

    conclude(ending, None if multirun or resume else overrides, multirun, is_here=not on_cluster)
    if failed := ending.outcome.failed:
        raise CloudsegError(f"{counted(len(failed), 'arm')} failed, as shown above: {'; '.join(failed)}.")
    return ending.outcome


def _job(
    arms: Mapping[str, Sequence[str]],
    planning: Planning,
    for_cluster: Sequence[str],
    multirun: bool,
    drop: bool,
    resume: str | os.PathLike[str] | None,
) -> "Ending":
    overrides = next(iter(arms.values()))

    # Open the data, and plan. A run that goes on has its settings and its labels on record.
    if resume:
        config, run = resumed(resume, overrides)
        stores, configs = Stores([config], run.catalog), {"": config}
    else:
        configs = {name: planned(each, planning) for name, each in arms.items()}
        stores = planning.stores.for_arms(configs.values())
    first = next(iter(configs.values()))
    stop = Stop.of(first.trainer, planning.began)

    # Prepare. A cluster's jobs do that for themselves.
    prepare(configs, stores, only_check=bool(for_cluster))

    from cloudseg.experiments import conclusion, final_score

    has_recipe = resume or any(key_of(each).startswith(_A_RECIPE) for each in overrides)
    if first.data.name == "generic" and not has_recipe:
        conclusion.suggest_auto(first, stores)
    tests = {name: final_score.read_test_split(each, stores) for name, each in configs.items()}  # So faults show now.

    # Fit each fold. As an arm ends, its rule is fitted, it is scored out of fold, and its submission is written.
    outcome = fit(configs, stores, stop, for_cluster, drop)
    if resume and not outcome.failed:
        remember(run, overrides)
        outcome = replace(outcome, by_arm={name: Run(each.path) for name, each in outcome.by_arm.items()})

    # Compare the arms, and score any test split.
    if multirun and outcome.runs and not outcome.stopped:
        conclusion.compare_arms(outcome.runs, Path(first.output))
    ended = {name: each for name, each in outcome.by_arm.items() if each.folder.finished and not outcome.signal}
    for name, each in ended.items():
        if not resume:
            each.folder.write_label(replace(each.folder.label, command=list(arms[name])))
        if (test := tests[name]) and not each.folder.label.dropped:
            final_score.score_test_split(each, configs[name].data.test or "", test, f"{name}: " if name else "")
        conclusion.tell_callbacks(each, configs[name])
    unfinished = conclusion.how_to_go_on(outcome, stop, multirun) if outcome.stopped else None
    return conclusion.Ending(outcome, {name: (each, configs[name]) for name, each in ended.items()}, stores, unfinished)


def planned(overrides: Sequence[str], planning: Planning | None = None) -> Config:
    """One arm's configuration, with its data found. Under `experiment=auto`, a plan fills in what was not typed."""
    planning = planning or Planning()
    discover = planning.stores.discover
    if not is_auto(overrides):
        return configure(overrides, discover)
    config, settled, implied = unplanned(overrides, discover)
    own = [each for each in overrides if key_of(each) != "experiment"]

    def under(plan: list[str]) -> Config:
        return configure([*implied, *plan, *own], discover, typed=overrides)

    return under(planning.overrides(config, settled, under, implied))


def prepare(configs: Mapping[str, Config], stores: Stores, only_check: bool) -> None:
    """Decode the images once, into a store for each tier."""
    for config in configs.values():  # A bad size or metric is refused before anything is decoded.
        config.tier  # noqa: B018
        metric_named(config.metric)
    if not only_check:
        with importing("cloudseg.experiments.sweep") as wait_for_torch:
            stores.open_all(partial(_trains_on_a_gpu, wait_for_torch))


def _trains_on_a_gpu(wait_for_torch: Callable[[], object], config: Config) -> bool:
    wait_for_torch()
    from cloudseg.runtime.hardware import uses_cuda, uses_mps

    return uses_cuda(config.trainer) or uses_mps(config.trainer)


def fit(configs: Mapping[str, Config], stores: Stores, stop: Stop, for_cluster: Sequence[str], drop: bool) -> "Outcome":
    """A launcher sets up each arm (`experiments/arm.py`), trains its folds (`training/fold.py`) and finishes it."""
    from cloudseg.experiments import dropping, sweep
    from cloudseg.overrides.slurm import cluster_launcher

    launch = partial(
        sweep.train, launcher=cluster_launcher(for_cluster) if for_cluster else None, stores=stores, stop=stop
    )
    return dropping.train_and_drop(configs, launch) if drop else launch(configs)
