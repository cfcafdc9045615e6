"""Which code a saved model may run. What is stored with it runs only when the user says so."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from cloudseg.system.errors import CloudsegError
from cloudseg.system.plugins import is_import_path
from cloudseg.system.user_code import code_digest, files_of, importing_from

_ASK = "add --trust-code (from Python, trust_code=True)"


@contextmanager
def own_code(names: Sequence[str], folder: Path, digests: Mapping[str, str], trusted: bool) -> Iterator[None]:
    """Make those of `names` that are import paths give the code that a model was trained with.

    `folder` has the model's copy of that code, and `digests` its hashes. An identical file that the user has outside
    the model's folder is the user's own, and needs no trust.
    """
    paths = list(filter(is_import_path, names))
    stored = trusted and folder.is_dir() and any(path in digests and not _in_script(path) for path in paths)
    with importing_from(folder) if stored else nullcontext():
        for path in paths:
            _check(path, folder, digests.get(path), trusted)
        yield


def _in_script(path: str) -> bool:
    return path.startswith("__main__.")


def _check(path: str, folder: Path, digest: str | None, trusted: bool) -> None:
    model = folder.parent
    inside = any(file.resolve().is_relative_to(model.resolve()) for file in files_of(path).values())
    found = code_digest(path)
    if (trusted or not inside) and digest in (None, found):
        return
    if _in_script(path):
        raise CloudsegError(
            f"{model} needs {path} as it was defined in the script or notebook that trained it. Define it again: its "
            f"text is in {folder}. A class in a file of its own would travel with the run."
        )
    if trusted:
        raise CloudsegError(f"{folder} does not hold the code of {path} that was trained. Restore it from a copy.")
    edited = " The one here has been edited since, or is another." if found and not inside else ""
    raise CloudsegError(
        f"{model} needs its own code, {path}.{edited} Stored code can do anything, so it is not run unasked: read "
        f"{folder}, and {_ASK}."
    )
