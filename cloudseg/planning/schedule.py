"""Planning how the training is spread over the time: the folds to train, the batch, the epochs and a final stretch."""

from cloudseg.planning.budget import Budget
from cloudseg.planning.plan import MINUTES, Plan
from cloudseg.system.errors import counted, warn

_EPOCHS = 40
_FEW_STEPS = 100
_WORTH_A_STRETCH = 0.2
"""The least share of the images that has to be held out."""
_MANY_PASSES = 20


def plan_trained_folds(plan: Plan, budget: Budget, has_time_for_all: bool) -> int:
    """Returns how many folds are trained."""
    if plan.is_typed("fold"):
        return budget.folds if plan.given.fold == "all" else 1
    if has_time_for_all and budget.folds > 1:
        plan.choose("There is time for every fold, and their mean predicts better than one.", {"fold": "all"})
        return budget.folds
    return 1


def plan_steps(plan: Plan, budget: Budget, steps: float, settings: dict[str, float]) -> int:
    """`steps` is for one fold, and `settings` are the batch and the rates that suit it. Returns an epoch's steps."""
    fit = f"About {counted(round(steps), 'step')} of a fold fit in {budget.minutes:g} min"
    plan.choose(f"{fit}, with this batch.", settings)
    epoch_steps = max(5, round(steps / _EPOCHS))
    if plan.is_typed("trainer.epochs") and plan.given.trainer.epochs != "auto":
        return epoch_steps
    if steps < _FEW_STEPS:
        warn(f"{fit}, which is too few to learn much. Raise trainer.max_minutes.")
    plan.choose(
        "Epochs are short, and their number is corrected while training, to end just within the limit.",
        {
            "trainer.epochs": "auto",
            "trainer.epoch_steps": epoch_steps,
            "trainer.max_minutes": MINUTES,
            "trainer.schedule": "hold",
        },
    )
    return epoch_steps


def plan_stretch(plan: Plan, held_out: float, passes: float) -> None:
    """`held_out` is a share of the images, and `passes` is how often training will see each of the others."""
    is_one_fold = plan.given.fold.isdecimal() and not any("fold=all" in each.settings for each in plan.choices)
    if is_one_fold and held_out >= _WORTH_A_STRETCH and passes >= _MANY_PASSES:
        plan.choose(
            "Images are scarcer than time, so the held-out ones are trained on too, once they are scored.",
            {"trainer.final_stretch": 0.15},
        )
