"""Sending a sweep's jobs to a cluster, through Hydra's launcher plug-in."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cloudseg.config.overrides import quote
from cloudseg.experiments.cluster_job import train_arm
from cloudseg.experiments.launchers.slurm import Slurm
from cloudseg.overrides.compose import own_hydra
from cloudseg.system.errors import CloudsegError


def cluster_launcher(overrides: Sequence[str]) -> Slurm:
    """The launcher for these `hydra/launcher` and `hydra.launcher` overrides. Hydra sweeps over the arms' numbers."""
    if importlib.util.find_spec("hydra_plugins") is None or importlib.util.find_spec("submitit") is None:
        raise CloudsegError("hydra/launcher needs the submitit launcher. Run: pip install hydra-submitit-launcher")

    def submit(folder: Path, count: int) -> None:
        with own_hydra() as hydra:
            hydra.multirun("launch", _job, [f"folder={quote(str(folder))}", f"arm=range({count})", *overrides])

    return Slurm(submit)


def _job(task: Any) -> None:
    train_arm(Path(task.folder), task.arm)
