"""A long `experiment=auto` makes several runs. Quick ones secure a submission, and the main one builds on the best."""

import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

from cloudseg.blending.choice import choose
from cloudseg.config.overrides import key_of
from cloudseg.config.schema import Config
from cloudseg.planning.auto import Planning
from cloudseg.planning.recipes.base import is_dinov2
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
_QUICK_SHARES = (0.05, 0.2)
"""The least and the most of the time that a quick run gets."""
_WORTH_A_RUN = 0.4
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
    """Run the `job` for a command's overrides, after quick ones if it is long. Returns how the best one ended."""
    if not (minutes := quick_minutes(given, overrides)):
        return job(overrides)
    began = planning.began
    quick = _with(overrides, {"trainer.max_minutes": minutes, "name": None})
    say(f"A quick run of {minutes:g} min comes first, to make sure of a submission.\n")
    endings = [job(quick)]

    def can_go_on() -> bool:
        return not endings[-1].outcome.signal and _has_time_left(given, began)

    def add(title: str, own: Sequence[str]) -> None:
        say(f"\n{title}\n")
        try:
            endings.append(job(own))
        except CloudsegError as error:
            warn(f"That run failed, so the earlier ones stand. {error}")

    if planning.rival and can_go_on():
        planning.begin_again(now := time.time())
        pause = given.trainer.pause_minutes and max(given.trainer.pause_minutes - (now - began) / 60, 0)
        rival = _with(quick, {"backbone": planning.rival, "trainer.pause_minutes": pause})
        add(f"The trials could not rule out {planning.rival}, so it gets a quick run too.", rival)
    if can_go_on():
        planning.begin_again(began, _run_of(_best(endings)))
        add("The main run gets the time that is left.", overrides)
    if endings[-1].outcome.signal:
        return endings[-1]
    result = _best(endings)
    runs, best = list(map(_run_of, endings)), _run_of(result)
    for run in runs if given.name else ():
        run.folder.write_label(replace(run.folder.label, name=given.name if run is best else None))
    if best.folder.summary:
        best.folder.summary_file.touch()  # Scripts find the result as the run that was scored last.
    say(f"\n{_table_of(runs, best)}")
    _advise_a_blend(runs, best)
    return result._replace(unfinished=endings[-1].unfinished)


def _with(overrides: Sequence[str], changes: dict[str, object]) -> list[str]:
    kept = [each for each in overrides if key_of(each) not in changes]
    return kept + [f"{key}={value}" for key, value in changes.items() if value is not None]


def _has_time_left(given: Config, began: float) -> bool:
    """Preparing a large data set may have taken most of the time."""
    trainer, spent = given.trainer, (time.time() - began) / 60
    is_paused = trainer.pause_minutes is not None and spent >= trainer.pause_minutes
    return not is_paused and spent <= (1 - _WORTH_A_RUN) * (trainer.max_minutes or 0)


def _run_of(ending: "Ending") -> Run:
    return ending.outcome.runs[0]


def _best(endings: Sequence["Ending"]) -> "Ending":
    return reduce(lambda best, each: best if _is_ahead(_run_of(best), _run_of(each)) else each, endings)


def _is_ahead(earlier: Run, later: Run) -> bool:
    """By the held-out score. If they held out different images, the earlier run has to lead by a standard error."""
    if not (earlier.summary and later.summary):
        return not later.summary
    rows = [set(each.held_out_rows(each.scored_folds)) for each in (earlier, later)]
    margin = 0 if rows[0] == rows[1] else earlier.summary["standard_error"]
    return bool(earlier.summary["score"] > later.summary["score"] + margin)


def _advise_a_blend(runs: Sequence[Run], best: Run) -> None:
    """Runs of one family make the same mistakes, so only the other family's is tried."""
    family = is_dinov2(best.config.backbone.name)
    other = next((each for each in runs if is_dinov2(each.config.backbone.name) != family), None)
    if not other or other.finished_folds != best.finished_folds or best.config.predict.max_minutes:
        return
    with suppress(CloudsegError):  # They may differ in their task, or in what they hold out.
        summary = choose([best, other], fit_weights=True).summary
        if summary and best.score is not None and summary.score > best.score:
            command = ["cloudseg", "submit", str(best.path), str(other.path), "--fit-weights", "--out", "blend.csv"]
            say(f"A blend of the two families scores {show_score(summary.score)}:\n  {shlex.join(command)}")


def _table_of(runs: Sequence[Run], best: Run) -> str:
    rows = [
        [str(each.path), "" if each.score is None else show_score(each.score), "the result" * (each is best)]
        for each in runs
    ]
    return table(["run", f"held-out {best.metric.name}", ""], rows)
