"""What `submit` and `pack` predict with, given the runs or the folder of runs that they are named."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from cloudseg.runs.comparable import largest_comparable
from cloudseg.runs.ensemble import Ensemble
from cloudseg.runs.fitted_ensemble import FittedEnsemble
from cloudseg.runs.full import cross_validated
from cloudseg.runs.names import run_folders
from cloudseg.runs.run import Run, find_runs
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.summary import show_summary, summarise
from cloudseg.system.console import say, table
from cloudseg.system.errors import CloudsegError, counted, some, warn


@dataclass(frozen=True)
class Choice:
    runs: list[Run]
    """One for each member of the model."""
    model: SavedModel
    ensemble: Ensemble | None
    """What its rule was fitted on. There is none for `fold=full` alone, or without its cross-validated run."""

    @cached_property
    def summary(self) -> dict[str, Any] | None:
        """The ensemble's out-of-fold scores."""
        if not self.ensemble:
            return None
        lead = self.ensemble.lead
        stored = lead.summary if self.ensemble.is_scored else None
        return stored or summarise(self.ensemble.scores, lead.config.metric, lead.config.data.scoring_size)


def choose(for_masks: Sequence[Run], for_presence: Sequence[Run] = (), fit_weights: bool = False) -> Choice:
    unscored = [run for run in [*for_masks, *for_presence] if not cross_validated(run)]
    if unscored and (for_presence or fit_weights):
        raise CloudsegError(
            f"{unscored[0].path} is from fold=full, so it has no out-of-fold predictions to fit a blend on. Train the "
            "same experiment with fold=all in the same folder."
        )
    if unscored or (len(for_masks) == 1 and for_masks[0].is_full and not for_presence):
        return Choice(list(for_masks), SavedModel.mean_of([SavedModel.alone(run) for run in for_masks]), None)
    ensemble = (FittedEnsemble if fit_weights else Ensemble)(for_masks, for_presence)
    return Choice(ensemble.models, SavedModel.of(ensemble), ensemble)


def choose_from(paths: Sequence[Path], for_presence: Sequence[Path], fit_weights: bool, trust_code: bool) -> Choice:
    """A path is a run, or a folder of runs to choose from. With any such folder, the weights are fitted."""
    folders = [path for path in paths if path.is_dir() and run_folders(path) not in ([], [path])]
    named = [Run(path, trust_code=trust_code) for path in paths if path not in folders]
    found = _candidates(folders, named, trust_code) if folders else []
    deciding = [Run(path, trust_code=trust_code) for path in for_presence]
    return choose([*named, *found], deciding, fit_weights or bool(folders))


def _candidates(folders: Sequence[Path], named: Sequence[Run], trust_code: bool) -> list[Run]:
    """The runs below these folders that can be blended, best first. Any others are named."""
    runs = [Run(run.path, trust_code=trust_code) for run in find_runs(folders)]
    runs = [run for run in runs if not (run.is_full and any(run.path.samefile(each.path) for each in named))]
    if full := [run.path.name for run in runs if run.is_full]:
        say(f"Left out, since fold=full has no held-out score: {some(full)}. To use such a run, name it too.")
    if unscored := [run.path.name for run in runs if not run.summary and not run.is_full]:
        say(f"Left out, with no held-out score: {some(unscored)}.")
    runs = sorted((run for run in runs if run.summary), key=lambda run: -(run.score or 0))
    if not runs:
        raise CloudsegError(f"No run in {some(folders)} has a held-out score to be chosen by. Name the runs to use.")
    lead = cross_validated(named[0]) if named else None
    runs, notes = largest_comparable([lead, *runs] if lead else runs, lead, "blend")
    folds = max((run.finished_folds for run in runs), key=len)
    if short := [run.path.name for run in runs if run.finished_folds != folds and run is not lead]:
        notes.append(f"Left out, since they have not finished folds {some(folds, 20)}: {some(short)}.")
    for note in notes:
        say(note)
    return [run for run in runs if run.finished_folds == folds and run is not lead]


def show_choice(choice: Choice) -> None:
    """Print the members with their weights, and the out-of-fold score."""
    ensemble = choice.ensemble
    summary = choice.summary
    if full := [run.path for run in choice.runs if run.is_full]:
        borrowed = " The score and the rule below are from the cross-validated run of the same experiment."
        say(f"fold=full holds nothing out, so there is no score for {some(full)}.{borrowed * bool(summary)}")
    if not (ensemble and summary):
        return
    pool = ensemble.pool if isinstance(ensemble, FittedEnsemble) else ensemble
    if any(run.finished_folds != ensemble.folds for run in ensemble.runs):
        shared = some(ensemble.folds)
        say(f"The runs' trained folds differ. All predict; the blend is scored on the shared ones: {shared}.")
    alone = {}
    if len(pool.runs) > 1:
        for model, run in zip(pool.models, pool.runs):
            alone[model.path] = run.cross_fit(Ensemble([run]).counts, ensemble.folds).score
        say(_members(ensemble, alone))
    elif isinstance(ensemble, FittedEnsemble):
        say(f"There is one run to choose from: {pool.models[0].path}.")
    say(show_summary(summary, ensemble.lead.metric.name))
    best = max(alone, key=alone.__getitem__, default=None)
    if best and round(alone[best], 4) > round(summary["score"], 4):
        warn(f"The blend's {summary['score']:.4f} is below its best member's {alone[best]:.4f}. That is {best}.")


def _members(ensemble: Ensemble, alone: dict[Path, float]) -> str:
    if not isinstance(ensemble, FittedEnsemble):
        lines = [f"{alone[path]:.4f}  {path}{_role(*weights)}" for path, weights in zip(alone, ensemble.weights)]
        return "\n".join([*lines, f"The blend of these {len(alone)} runs (--fit-weights would fit their weights):"])
    rows = []
    for number, (path, weight) in enumerate(zip(alone, ensemble.final_weights)):
        shares = [each[number] / sum(each) for each in ensemble.part_weights.values()]
        if weight or any(shares):
            spread = f"{min(shares):.0%} to {max(shares):.0%}"
            rows.append([str(path), f"{alone[path]:.4f}", f"{weight / sum(ensemble.final_weights):.0%}", spread])
    chosen = sum(map(bool, ensemble.final_weights))
    deciding = [path for path, (_, presence) in zip(alone, ensemble.pool.weights) if presence]
    return (
        table(["run", "alone", "weight", "in cross-fitting"], rows)
        + "\nRuns that never got a weight are not listed." * (len(rows) < len(ensemble.final_weights))
        + f"\nPresence is decided by {some(deciding, 20)}." * ensemble.has_own_presence
        + f"\nThe blend of {chosen} of {counted(len(ensemble.final_weights), 'run')}. Each held-out image is scored "
        "under weights that were fitted without it:"
    )


def _role(mask_weight: int, presence_weight: int) -> str:
    """A named run's part in the blend, unless it is the usual one."""
    if mask_weight == presence_weight:
        return f"  (weight {mask_weight})" * (mask_weight > 1)
    return f"  (weight {mask_weight} in the masks, {presence_weight} in presence)"
