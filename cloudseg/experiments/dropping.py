"""`cloudseg train -m --drop`: a sweep that goes fold by fold, and gives up the arms that can no longer win."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cloudseg.comparison.statistics import hopeless
from cloudseg.config.schema import Config
from cloudseg.experiments.launchers.base import Configs
from cloudseg.experiments.sweep import Outcome
from cloudseg.runs.comparable import Purpose, check_comparable
from cloudseg.runs.run import Run
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError


def one_fold(config: Config, fold: int) -> Config:
    """The configuration that trains and scores one fold, and writes no submission."""
    data = replace(config.data, validation=config.data.named_validation)  # Fold 0 is not to be the data's own split.
    return replace(config, fold=str(fold), data=data, predict=replace(config.predict, submit=False))


def train_and_drop(arms: Configs, train: Callable[[Configs], Outcome]) -> Outcome:
    """The first arm is the baseline, and is always finished. The seeds of an arm stay or go together."""
    if any(
        config.fold != "all" or config.data.named_validation or config.trainer.epochs == "auto"
        for config in arms.values()
    ):
        raise CloudsegError("--drop goes fold by fold. It needs fold=all, and a number for trainer.epochs.")
    alive = dict(arms)
    runs: dict[str, Run] = {}
    failed: list[str] = []
    fold = 0
    while len(_by_arm(alive)) > 1 and (not runs or fold < next(iter(runs.values())).fold_count - 1):
        outcome = train({name: one_fold(config, fold) for name, config in alive.items()})
        failed += outcome.failed
        alive = {name: config for name, config in alive.items() if name not in failed}
        runs |= outcome.by_arm
        if outcome.stopped or not alive:
            return replace(outcome, failed=failed)
        check_comparable(outcome.runs, Purpose("drop one of"))
        fold += 1
        groups = _by_arm(alive)
        scores = [[runs[name].scores(range(fold)).by_fold for name in each] for each in groups.values()]
        lost = hopeless(np.array([np.mean(seeds, axis=0) for seeds in scores]))
        for arm, names in (item for item, is_lost in list(zip(groups.items(), lost))[1:] if is_lost):
            say(f"Dropped {arm} after {fold} folds: it can no longer be expected to win.")
            for name in names:
                runs[name].drop(runs[name].scored_folds)
                del alive[name]
    outcome = train(alive)
    failed += outcome.failed
    runs |= outcome.by_arm
    return replace(outcome, by_arm={name: runs[name] for name in arms if name not in failed}, failed=failed)


def _by_arm(arms: Configs) -> dict[str, list[str]]:
    """The names of each arm's seeds."""
    groups = defaultdict(list)
    labels: list[tuple[Config, str]] = []
    for name, config in arms.items():
        unseeded = replace(config, seed=0)
        label = next((label for other, label in labels if other == unseeded), None)
        if label is None:
            label = " ".join(word for word in name.split() if word != f"seed={config.seed}")
            labels.append((unseeded, label))
        groups[label].append(name)
    return groups
