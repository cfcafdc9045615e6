"""The runs beside a run that have its settings, or that train its weights."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cloudseg.config.hashing import hashed_settings
from cloudseg.runs.fold import Fold
from cloudseg.runs.folder import RunFolder
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import Damaged


def same_experiment(run: RunFolder) -> Iterator[RunFolder]:
    """The other runs beside `run` with its settings and data. They may hold out other images, or none."""

    def data_of(each: RunFolder) -> object:
        return each.identity.data_hash, replace(each.identity.contents, full=False)

    for other in _whole_folders(run.path.absolute().parent):
        if other.identity.hash != run.identity.hash and data_of(other) == data_of(run):
            with suppress(CloudsegError):
                if hashed_settings(other.config) == hashed_settings(run.config):
                    yield other


def twins(run: RunFolder) -> Iterator[RunFolder]:
    """The runs beside `run` that train the same weights, itself included."""
    wanted = run.identity.training_hash
    return (other for other in _whole_folders(run.path.parent) if other.identity.training_hash == wanted)


def trained_alike(run: RunFolder, fold: Fold) -> RunFolder | None:
    """A run beside `run` that has already trained the same weights for `fold`."""
    for twin in twins(run):
        with suppress(Damaged):
            if twin.fold(fold).is_complete and twin.epochs == run.epochs:
                twin.fold(fold).verify_model()
                twin.fold(fold).final.verify_model()
                return twin
    return None


def _whole_folders(output: Path) -> Iterator[RunFolder]:
    """The runs in `output` that can be opened."""
    for file in sorted(output.glob("*/run.json")):
        try:
            folder = RunFolder(file.parent)
        except CloudsegError:
            continue
        yield folder
