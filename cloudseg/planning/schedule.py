"""Sharing out a candidate's time: scoring and its views, the folds to train, the epochs and a final stretch."""

import math
from collections.abc import Callable
from typing import NamedTuple

from cloudseg.planning.budget import OF_THE_LIMIT, SCORING_SHARE, Budget
from cloudseg.planning.plan import MINUTES, Choice, Plan
from cloudseg.planning.question import ALL_FOLDS
from cloudseg.planning.recipes.base import Candidate
from cloudseg.planning.views import Views, plan_views
from cloudseg.runtime.speed import Speed
from cloudseg.system.console import duration
from cloudseg.system.errors import counted, warn

_EPOCHS = 40
_FEW_STEPS = 100
_LEAST_HELD_OUT_SHARE = 0.08
"""Of the time. The held-out cases get this much, however long the test cases take."""
LEAST_HELD_OUT = 2
_VIEWS_SHARE = 0.12
"""Further views are averaged while scoring takes at most this share of the time, and they cost training no more."""
_WORTH_A_STRETCH = 0.2
"""The least share of the images that has to be held out."""
_MANY_PASSES = 20
_UNFLIPPED = Views(False, False, False, "With so few passes over the images, flips would cost more than they gain.")


class Scheduled(NamedTuple):
    choices: list[Choice]
    warning: str | None

    def with_warning(self) -> list[Choice]:
        """The choices, once they are settled on."""
        if self.warning:
            warn(self.warning)
        return self.choices


def scheduled(candidate: Candidate, budget: Budget) -> Scheduled:
    """The candidate's whole plan, at its speed and in the time that is left."""
    plan, speed = candidate.plan.fork(), candidate.speed
    step = candidate.batch * speed.training
    seconds = budget.seconds - speed.features * budget.encoded

    def has_time_for_all(budget: Budget) -> bool:
        scoring = budget.scoring(speed, budget.folds)
        training = budget.folds * (speed.start + candidate.enough * step) / budget.machine.devices
        is_allowed = budget.share_of_the_limit(speed, budget.folds) <= 1
        return is_allowed and scoring <= SCORING_SHARE * budget.seconds and scoring + training <= seconds

    budget, folds = _plan_trained_folds(plan, budget, has_time_for_all)
    if folds > 1:  # Each further fold would have to repeat the trial's steps, on its few images.
        plan = plan.without(["trainer.head_start", "trainer.head_start_images"])
    scored = budget._replace(held_out=_plan_held_out(plan, budget, speed)) if folds == 1 else budget
    scoring = scored.scoring(speed, folds)
    spare = min(_VIEWS_SHARE * budget.seconds - scoring, _VIEWS_SHARE * (seconds - scoring))
    passes = max(seconds - scoring, 0) * budget.machine.devices / folds / speed.training / candidate.items
    wanted = candidate.views if passes >= candidate.passes_to_flip else _UNFLIPPED
    allowed = max((n for n in (2, 4, 8) if budget.share_of_the_limit(speed.with_views(n), folds) <= 1), default=1)
    views = plan_views(plan, wanted, min(1 + spare / (folds * scored.predictions * max(speed.view, 1e-9)), allowed))
    too_slow = _note_the_limit(plan, budget.share_of_the_limit(speed.with_views(views), folds))
    seconds -= folds * speed.start + scored.scoring(speed.with_views(views), folds)

    steps = max(seconds, 0) * budget.machine.devices / folds / step
    fit = f"About {counted(round(steps), 'step')} of a fold fit in {budget.minutes:g} min"
    epoch_steps = max(5, round(steps / _EPOCHS))
    _plan_epochs(plan, fit, epoch_steps)
    if candidate.cropped:
        crops = math.ceil(1.3 * epoch_steps * candidate.batch / candidate.cropped)
        plan.choose("Enough crops to fill an epoch.", {"tiles.per_image": crops})
    share = 1 / budget.folds if budget.folds > 1 else budget.held_out / budget.images
    is_scarce = share >= _WORTH_A_STRETCH and steps * candidate.batch / candidate.items >= _MANY_PASSES
    if is_scarce and folds == 1 and plan.given.fold.isdecimal():
        plan.choose(
            "Images are scarcer than time, so the held-out ones are trained on too, once they are scored.",
            {"trainer.final_stretch": 0.15},
        )
    is_short = steps < _FEW_STEPS and not plan.typed_epochs
    too_few = f"{fit}, which is too few to learn much. Raise trainer.max_minutes." if is_short else None
    return Scheduled(plan.choices, too_slow or too_few)


def _note_the_limit(plan: Plan, planned_share: float) -> str | None:
    """Returns a warning if `predict.max_minutes` cannot be kept."""
    if not (limit := plan.given.predict.max_minutes):
        return None
    minutes = planned_share * OF_THE_LIMIT * limit
    takes = f"Predicting takes about {duration(60 * minutes)} on this machine, and predict.max_minutes is {limit:g}."
    plan.note(takes)
    return f"{takes} Choose a smaller resize or backbone, or one fold." if minutes > limit else None


def _plan_trained_folds(plan: Plan, budget: Budget, has_time_for_all: Callable[[Budget], bool]) -> tuple[Budget, int]:
    """Returns the budget under any new number of folds, and how many of those are trained."""
    if plan.is_typed("fold") or plan.given.max_held_out or budget.folds == 1:
        return budget, budget.folds if plan.given.fold == "all" else 1
    if has_time_for_all(budget):
        plan.choose("There is time for every fold, and their mean predicts better than one.", {"fold": "all"})
        return budget, budget.folds
    fewer = budget._replace(folds=ALL_FOLDS, held_out=budget.images // ALL_FOLDS)
    if plan.planned("folds") and budget.folds > fewer.folds and has_time_for_all(fewer):
        plan.choices = plan.without(["folds"]).choices
        reason = f"There is time for {fewer.folds} folds, and their mean predicts better than one."
        plan.choose(reason, {"folds": fewer.folds, "fold": "all"})
        return fewer, fewer.folds
    return budget, 1


def _plan_held_out(plan: Plan, budget: Budget, speed: Speed) -> int:
    """Returns how many of the held-out cases are scored."""
    prediction, for_the_test = speed.prediction, budget._replace(held_out=0).scoring(speed)
    seconds = max(SCORING_SHARE * budget.seconds - for_the_test, _LEAST_HELD_OUT_SHARE * budget.seconds)
    most = max(int(seconds / prediction), LEAST_HELD_OUT)
    if most < budget.held_out and plan.given.fold.isdecimal():
        reason = f"Scoring takes {prediction:.2g} s a case, so only a part of the held-out cases is scored."
        plan.choose(reason, {"max_held_out": most})
    return min(plan.value("max_held_out", most) or budget.held_out, budget.held_out)


def _plan_epochs(plan: Plan, fit: str, epoch_steps: int) -> None:
    if plan.typed_epochs:
        return
    plan.choose(
        f"{fit}. Epochs are short, and their number is corrected while training, to end just within the limit.",
        {
            "trainer.epochs": "auto",
            "trainer.epoch_steps": epoch_steps,
            "trainer.max_minutes": MINUTES,
            "trainer.schedule": "hold",
        },
    )
