"""The program of one cluster job, which the Slurm launcher sends out."""

import signal
import sys
from pathlib import Path
from typing import Any

from cloudseg.config.schema import Config
from cloudseg.experiments.launchers.slurm import VERSION
from cloudseg.experiments.sweep import train
from cloudseg.system.console import say, show_warnings_plainly
from cloudseg.system.errors import explained
from cloudseg.system.files import read_json, write_json


def train_arm(folder: Path, number: int) -> None:
    """One job's work, on a compute node. An error goes into its result file, so that the sweep goes on."""
    show_warnings_plainly()
    arm = read_json(folder / f"arm-{number}.json", VERSION, "`output` must be on a disk that all nodes share.")
    result: dict[str, Any]
    try:
        outcome = train({arm["name"]: Config.from_dict(arm["config"])})
    except Exception as error:
        result = {"error": explained(error)}
    else:
        if outcome.signal:
            say("Stopped with the work saved. If the job is requeued, it goes on from here.")
            if outcome.signal == signal.SIGUSR2:  # The time limit is near: submitit's handler requeues the job.
                signal.raise_signal(signal.SIGUSR2)
            sys.exit(128 + outcome.signal)  # Slurm requeues a pre-empted job itself, and not a cancelled one.
        result = {"run": str(outcome.runs[0].path.absolute()), "stopped": outcome.stopped}
    write_json(folder / f"result-{number}.json", VERSION, result)
