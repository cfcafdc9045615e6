"""The Optuna study of `cloudseg tune`: its journal on disk, and when a trial is given up."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from cloudseg.system.errors import warn
from cloudseg.system.files import is_whole, reading, replacing

_UNPRUNED_TRIALS = 3


def open_study(journal: Path) -> optuna.Study:
    """The study in this file. A trial that was killed is run again, and finds its finished folds."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # A kill may have left Optuna's lock. The caller has its own.
    journal.with_name(journal.name + ".lock").unlink(missing_ok=True)
    _cut_off_damage(journal)
    study = optuna.create_study(
        storage=JournalStorage(JournalFileBackend(str(journal), JournalFileOpenLock(str(journal)))),
        study_name="tune",
        direction="maximize",
        load_if_exists=True,
    )
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        study.set_user_attr("killed", [*study.user_attrs.get("killed", []), trial.number])
        study.tell(trial.number, state=TrialState.FAIL)
        study.enqueue_trial(trial.params)
    return study


def ended_trials(study: optuna.Study) -> list[Any]:
    killed = study.user_attrs.get("killed", [])
    return [each for each in study.get_trials(False) if each.state.is_finished() and each.number not in killed]


def is_behind(study: optuna.Study, folds: int, score: float) -> bool:
    """Whether a score over the first `folds` folds is below the median that the complete trials had there.

    Optuna's MedianPruner would judge the best score so far, so one easy first fold would keep a trial alive.
    """
    earlier = [each.intermediate_values[folds] for each in study.get_trials(False, [TrialState.COMPLETE])]
    return len(earlier) >= _UNPRUNED_TRIALS and bool(score < np.median(earlier))


def _cut_off_damage(journal: Path) -> None:
    """Drop a journal's lines from the first that is not whole. The trials that they told of find their runs again."""
    lines = journal.read_bytes().splitlines(keepends=True) if journal.exists() else []
    for number, line in enumerate(lines):
        if not (line.endswith(b"\n") and is_whole(partial(_parse, journal, line))):
            warn(f"{journal} is damaged from line {number + 1}. The search goes on from the line before.")
            with replacing(journal, keep_as=journal.with_suffix(".damaged")) as file:
                file.writelines(lines[:number])
            return


def _parse(journal: Path, line: bytes) -> object:
    with reading(journal, ""):
        return json.loads(line)["op_code"]
