"""What `submit` and `pack` predict with, given the runs or the folder of runs that they are named."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cloudseg.blending.ensemble import Ensemble
from cloudseg.blending.fitted_ensemble import FittedEnsemble
from cloudseg.blending.models import mean_of_models, model_of_ensemble, model_of_run
from cloudseg.runs.comparable import BLEND, largest_comparable
from cloudseg.runs.find import by_validation, find_runs, folder_names
from cloudseg.runs.names import run_folders
from cloudseg.runs.run import Run
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.summary import Summary
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, some


@dataclass(frozen=True)
class ChosenBlend:
    runs: list[Run]
    """The run behind each member of the model."""
    model: SavedModel
    ensemble: Ensemble | None
    """What its rule was fitted on. There is none for `fold=full` alone, or without its cross-validated run."""

    @property
    def summary(self) -> Summary | None:
        """The ensemble's out-of-fold scores."""
        return self.ensemble.summary if self.ensemble else None

    @property
    def borrowing(self) -> list[Run]:
        """The members that have no score of their own."""
        return by_validation(self.runs).full


def choose(for_masks: Sequence[Run], for_presence: Sequence[Run] = (), fit_weights: bool = False) -> ChosenBlend:
    """The model of these runs: one alone, or a blend with a rule that is fitted for it wherever that can be."""
    unvalidated = [run for run in [*for_masks, *for_presence] if not run.validation.source]
    if unvalidated and (for_presence or fit_weights):
        raise CloudsegError(
            f"{unvalidated[0].path} is from fold=full, so it has no out-of-fold predictions to fit a blend on. Train "
            "the same experiment with fold=all in the same folder."
        )
    if unvalidated or (len(for_masks) == 1 and not for_masks[0].holds_out and not for_presence):
        return ChosenBlend(list(for_masks), mean_of_models([model_of_run(run) for run in for_masks]), None)
    ensemble = (FittedEnsemble if fit_weights else Ensemble)(for_masks, for_presence)
    return ChosenBlend(ensemble.models, model_of_ensemble(ensemble), ensemble)


def resolve(paths: Sequence[Path], for_presence: Sequence[Path], fit_weights: bool, trust_code: bool) -> ChosenBlend:
    """The choice that some paths mean. Each is a run, or a folder of runs to choose from with fitted weights."""
    folders = [path for path in paths if path.is_dir() and run_folders(path) not in ([], [path])]
    named = [Run(path, trust_code=trust_code) for path in paths if path not in folders]
    found = _candidates(folders, named, trust_code) if folders else []
    deciding = [Run(path, trust_code=trust_code) for path in for_presence]
    return choose([*named, *found], deciding, fit_weights or bool(folders))


def _candidates(folders: Sequence[Path], named: Sequence[Run], trust_code: bool) -> list[Run]:
    """The runs below these folders that can be blended, best first. Any others are named."""
    runs = [Run(run.path, trust_code=trust_code) for run in find_runs(folders)]
    runs, full, unfinished = by_validation(runs)
    if full := [run for run in full if not any(run.path.samefile(each.path) for each in named)]:
        say(f"Left out, since fold=full has no held-out score: {folder_names(full)}. To use such a run, name it too.")
    if unfinished:
        say(f"Left out, with no held-out score: {folder_names(unfinished)}.")
    runs = sorted(runs, key=lambda run: -(run.score or 0))
    if not runs:
        raise CloudsegError(f"No run in {some(folders)} has a held-out score to be chosen by. Name the runs to use.")
    lead = named[0].cross_validated if named else None
    runs, notes = largest_comparable([lead, *runs] if lead else runs, lead, BLEND)
    folds = max((run.finished_folds for run in runs), key=len)
    if short := [run.path.name for run in runs if run.finished_folds != folds and run is not lead]:
        notes.append(f"Left out, since they have not finished folds {some(folds, 20)}: {some(short)}.")
    for note in notes:
        say(note)
    return [run for run in runs if run.finished_folds == folds and run is not lead]
