"""Printing a ChosenBlend: its members with their weights, and its out-of-fold score."""

from pathlib import Path

from cloudseg.blending.choice import ChosenBlend
from cloudseg.blending.ensemble import Ensemble
from cloudseg.blending.fitted_ensemble import FittedEnsemble
from cloudseg.scoring.score_table import show_scores
from cloudseg.system.console import say, table
from cloudseg.system.errors import counted, some, warn


def show_choice(choice: ChosenBlend) -> None:
    ensemble = choice.ensemble
    if choice.borrowing:
        borrowed = " The score and the rule below are from the cross-validated run of the same experiment."
        paths = some(run.path for run in choice.borrowing)
        say(f"fold=full holds nothing out, so there is no score for {paths}.{borrowed if ensemble else ''}")
    if not ensemble:
        return
    pool = ensemble.pool if isinstance(ensemble, FittedEnsemble) else ensemble
    if any(run.finished_folds != ensemble.folds for run in ensemble.runs):
        shared = some(ensemble.folds)
        say(f"The runs' trained folds differ. All predict; the blend is scored on the shared ones: {shared}.")
    alone = {}
    if len(pool.runs) > 1:
        for model, run in zip(pool.models, pool.runs):
            alone[model.path] = run.scores(ensemble.folds, Ensemble([run]).counts).score
        say(_fitted_members(ensemble, alone) if isinstance(ensemble, FittedEnsemble) else _members(ensemble, alone))
    elif isinstance(ensemble, FittedEnsemble):
        say(f"There is one run to choose from: {pool.models[0].path}.")
    summary = ensemble.summary
    caveats = dict.fromkeys(line for run in pool.runs for line in run.caveats)
    say(show_scores(summary, ensemble.scores, ensemble.lead.config.data.validation, list(caveats)))
    best = max(alone, key=alone.__getitem__, default=None)
    if best and round(alone[best], 4) > round(summary.score, 4):
        warn(f"The blend's {summary.score:.4f} is below its best member's {alone[best]:.4f}. That is {best}.")


def _members(ensemble: Ensemble, alone: dict[Path, float]) -> str:
    """A line for each run that was named. `alone` has each one's own score."""
    lines = [f"{alone[path]:.4f}  {path}{_role(*weights)}" for path, weights in zip(alone, ensemble.weights)]
    return "\n".join([*lines, f"The blend of these {len(alone)} runs (--fit-weights would fit their weights):"])


def _role(mask_weight: int, presence_weight: int) -> str:
    """A named run's part in the blend, unless it is the usual one."""
    if mask_weight != presence_weight:
        return f"  (weight {mask_weight} in the masks, {presence_weight} in presence)"
    return f"  (weight {mask_weight})" if mask_weight > 1 else ""


def _fitted_members(ensemble: FittedEnsemble, alone: dict[Path, float]) -> str:
    weights = ensemble.final_weights
    rows = []
    for number, (path, weight) in enumerate(zip(alone, weights)):
        shares = [each[number] / sum(each) for each in ensemble.part_weights.values()]
        if weight or any(shares):
            spread = f"{min(shares):.0%} to {max(shares):.0%}"
            rows.append([str(path), f"{alone[path]:.4f}", f"{weight / sum(weights):.0%}", spread])
    lines = [table(["run", "alone", "weight", "in cross-fitting"], rows)]
    if len(rows) < len(weights):
        lines.append("Runs that never got a weight are not listed.")
    if ensemble.has_own_presence:
        deciding = [path for path, (_, presence) in zip(alone, ensemble.pool.weights) if presence]
        lines.append(f"Presence is decided by {some(deciding, 20)}.")
    lines.append(
        f"The blend of {sum(map(bool, weights))} of {counted(len(weights), 'run')}. Each held-out image is scored "
        "under weights that were fitted without it:"
    )
    return "\n".join(lines)
