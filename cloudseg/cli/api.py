"""`cloudseg.train`, and the `train` command behind it."""

import signal
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cloudseg.cli.compose import expand, is_launcher_setting
from cloudseg.cli.presets import configure
from cloudseg.console import say
from cloudseg.errors import CloudsegError, counted
from cloudseg.runs import Run

if TYPE_CHECKING:
    from cloudseg.pipeline.sweep import Outcome

GO_ON = "Run the same command again to go on from where it stopped."


def train(*overrides: str) -> Run:
    """Prepare, train, score and submit, as `cloudseg train` does with these overrides.

    If `trainer.max_minutes` runs out, the run comes back unfinished: `dice` is None until a fold is scored.
    """
    outcome = run_arms(overrides, multirun=False)
    if outcome.signal:
        signal.raise_signal(outcome.signal)  # The work is saved; now let the signal do what it would have done.
    return outcome.runs[0]


def run_arms(overrides: Sequence[str], multirun: bool) -> "Outcome":
    arms = expand(overrides, multirun)
    configs = {name: configure(each) for name, each in arms.items()}
    for config in configs.values():
        config.tier  # noqa: B018 - a bad size is refused here, before any arm starts.
    # Only now: a mistake in the command should not wait for torch to load.
    if any(is_launcher_setting(each) and not each.endswith("=basic") for each in overrides):
        from cloudseg.cli.slurm import launch

        outcome = launch(configs, [each for each in overrides if is_launcher_setting(each)])
    else:
        from cloudseg.pipeline.sweep import train as train_here

        outcome = train_here(configs)

    if outcome.stopped:
        cause = signal.Signals(outcome.signal).name if outcome.signal else "trainer.max_minutes"
        say(f"Stopped by {cause}, with the work saved. {GO_ON}")
    elif multirun and outcome.runs:
        _compare(outcome.runs, Path(next(iter(configs.values())).output))
    if outcome.failed:
        raise CloudsegError(
            f"{counted(len(outcome.failed), 'arm')} failed, as shown above: {'; '.join(outcome.failed)}."
        )
    return outcome


def _compare(runs: Sequence[Run], output: Path) -> None:
    from cloudseg.evaluation.comparison import Comparison

    try:
        comparison = Comparison(runs)
    except CloudsegError as error:  # A sweep over data sets or folds is no mistake, but has no verdict.
        say(f"\nNo comparison. {error}")
        return
    say(f"\n{comparison}")
    comparison.write_report(output / "report.html")
    say(f"Report: {output / 'report.html'}")
