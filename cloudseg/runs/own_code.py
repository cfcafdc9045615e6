"""Noticing that the file of a user's model or loss has been edited. A run's hash covers only their names."""

from contextlib import suppress

from cloudseg.config.schema import Config
from cloudseg.runs.run import VERSION, Run
from cloudseg.system.errors import CloudsegError, warn
from cloudseg.system.files import read_json, write_json
from cloudseg.system.plugins import code_digest, is_import_path


def _digests(config: Config) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in (config.model.arch, config.loss.custom):
        with suppress(CloudsegError):  # It may be defined in a notebook. If it is missing, that is said elsewhere.
            found |= {name: code_digest(name, "")} if name and is_import_path(name) else {}
    return found


def note_code(run: Run) -> None:
    """Record the code that a run starts with. Until something has been trained, that is the code as it is now."""
    if not any(run.path.glob("fold-*/*")) and (digests := _digests(run.config)):
        write_json(run.path / "code.json", VERSION, digests)


def warn_of_edited_code(run: Run) -> None:
    path = run.path / "code.json"
    then = read_json(path, VERSION, "Delete it.") if path.exists() else {}
    for name, digest in _digests(run.config).items():
        if then.get(name, digest) != digest:
            warn(
                f"The file of {name} has been edited since {run.path} began to train, and its weights are from "
                "before that. If the edit changes the result, train again with another output=FOLDER."
            )
