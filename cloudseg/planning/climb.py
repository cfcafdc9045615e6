"""A long `experiment=auto` makes two runs. A quick one secures a submission, and the main one builds on it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cloudseg.config.overrides import key_of
from cloudseg.config.schema import Config
from cloudseg.planning.auto import Planning
from cloudseg.runs.run import Run
from cloudseg.scoring.metrics import show_score
from cloudseg.system.console import say, table
from cloudseg.system.errors import CloudsegError, warn

if TYPE_CHECKING:
    from cloudseg.experiments.conclusion import Ending

KEYS = ("trainer.max_minutes", "trainer.pause_minutes", "fold", "name")
"""The settings that are read before the data is."""
_LEAST_MINUTES = 12
_QUICK_MINUTES = 5
_QUICK_SHARES = (0.05, 0.25)
"""The least and the most of the time that the quick run gets."""
_WORTH_A_MAIN_RUN = 0.4
"""The share of the time that has to be left."""


def quick_minutes(given: Config, overrides: Sequence[str]) -> float | None:
    """The quick run's time limit. There is none if time is short, or the user has chosen the length or the start."""
    minutes, (least, most) = given.trainer.max_minutes or 0, _QUICK_SHARES
    chosen = {key_of(each) for each in overrides if each != "trainer.epochs=auto"}
    if minutes < _LEAST_MINUTES or chosen & {"trainer.epochs", "model.init_from"} or given.fold == "full":
        return None
    return round(min(max(_QUICK_MINUTES, least * minutes), most * minutes), 2)


def climb(
    job: Callable[[Sequence[str]], "Ending"], overrides: Sequence[str], given: Config, planning: Planning
) -> "Ending":
    """Run the `job` for a command's overrides, after a quick one if it is long. Returns how the better one ended."""
    if not (minutes := quick_minutes(given, overrides)):
        return job(overrides)
    say(f"A quick run of {minutes:g} min comes first, to make sure of a submission.\n")
    kept = [each for each in overrides if key_of(each) not in ("trainer.max_minutes", "name")]
    endings = [job([*kept, f"trainer.max_minutes={minutes}"])]
    if not endings[0].outcome.signal and _has_time_left(given, planning.began):
        planning.build_on(endings[0].outcome.runs[0])
        say("\nThe main run gets the time that is left.\n")
        try:
            endings.append(job(overrides))
        except CloudsegError as error:
            warn(f"The main run failed, so the quick one stands. {error}")
    if endings[-1].outcome.signal:
        return endings[-1]
    runs = [each.outcome.runs[0] for each in endings]
    best = better_of(runs[0], runs[-1])
    for run in runs if given.name else ():
        run.folder.write_label(replace(run.folder.label, name=given.name if run is best else None))
    say(f"\n{_table_of(runs, best)}")
    result = endings[runs.index(best)]
    return result._replace(unfinished=endings[-1].unfinished)


def _has_time_left(given: Config, began: float) -> bool:
    """Preparing a large data set may have taken most of the time."""
    trainer, spent = given.trainer, (time.time() - began) / 60
    is_paused = trainer.pause_minutes is not None and spent >= trainer.pause_minutes
    return not is_paused and spent <= (1 - _WORTH_A_MAIN_RUN) * (trainer.max_minutes or 0)


def better_of(quick: Run, main: Run) -> Run:
    """By the held-out score. If they held out different images, the quick run has to lead by a standard error."""
    if not (quick.summary and main.summary):
        return main if main.summary else quick
    rows = [set(each.held_out_rows(each.scored_folds)) for each in (quick, main)]
    margin = 0 if rows[0] == rows[1] else quick.summary["standard_error"]
    return quick if quick.summary["score"] > main.summary["score"] + margin else main


def _table_of(runs: Sequence[Run], best: Run) -> str:
    rows = [
        [str(each.path), "" if each.score is None else show_score(each.score), "the result" * (each is best)]
        for each in runs
    ]
    return table(["run", f"held-out {best.metric.name}", ""], rows)
