"""Running whole commands from the code of an earlier release, or from this checkout."""

import io
import os
import subprocess
import tarfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.whole import CLOUDSEG

FIRST = "48d2839"
LAST, LAST_VERSION = "bbd37c8", "0.1.0"
PROJECT = Path(__file__).parents[1]
Lines = list[tuple[float, str]]
"""Each line that a command printed, with the seconds since its start. The last is empty, and has its whole time."""


def code_of(commit: str, scratch: Path) -> Path:
    folder = scratch / commit
    if not folder.exists():
        archive = subprocess.run(["git", "archive", commit], cwd=PROJECT, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def timed(arguments: list[str], code: Path = PROJECT, program: Sequence[str] = CLOUDSEG) -> Lines:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(code), str(PROJECT / "benchmarks" / "plugins")])}
    began = time.perf_counter()
    command = [*program, *arguments]
    with subprocess.Popen(command, cwd=code, env=environment, stdout=subprocess.PIPE, text=True) as process:
        lines = [(time.perf_counter() - began, line) for line in process.stdout or ()]
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return [*lines, (time.perf_counter() - began, "")]


def trained(root: Path, folder: Path, settings: list[str], code: Path = PROJECT) -> Lines:
    """Train with the cache and the runs in `folder`. Settings with commas make a sweep."""
    places = [f"data.root={root.absolute()}", f"cache.dir={folder / 'cache'}", f"output={folder / 'runs'}"]
    sweep = ["-m"] if any("," in each for each in settings) else []
    return timed(["train", *sweep, *places, *settings], code)
