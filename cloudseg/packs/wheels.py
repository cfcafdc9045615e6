"""Wheels for a notebook without the internet: cloudseg's own, and those that Kaggle's image lacks."""

import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import distribution, version
from pathlib import Path

from cloudseg.config.presets import CONF
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError

KAGGLE_PYTHONS = ("3.12", "3.13")

# These are plain Python, and are packed in the versions that are installed here.
_PURE = ["segmentation-models-pytorch", "hydra-core", "omegaconf", "antlr4-python3-runtime"]
_COMPILED = ["zstandard", "pydicom", "pylibjpeg", "pylibjpeg-libjpeg"]
_IMAGECODECS = {"3.12": "imagecodecs<2026.5.10"}
"""Later ones need a newer numpy than Kaggle has with this Python."""
_FOR_ONNX = ["onnxruntime", "flatbuffers"]
_PLATFORMS = ["manylinux2014_x86_64", "manylinux_2_27_x86_64", "manylinux_2_28_x86_64"]
_PACKAGE = Path(__file__).parents[1]


def add_wheels(folder: Path, pythons: Sequence[str], onnx: bool, more: Sequence[str] = ()) -> None:
    """Fill `folder`. Without `pythons`, compiled wheels are for Kaggle's versions of Python and for this one."""
    pythons = pythons or sorted({*KAGGLE_PYTHONS, "{}.{}".format(*sys.version_info)})
    say(f"Adding wheels for Python {', '.join(pythons)} on Linux")
    write_own_wheel(folder)
    _pip("wheel", "--wheel-dir", str(folder), *(f"{name}=={version(name)}" for name in _PURE))
    for python in pythons:
        target = [f"--python-version={python}", *(f"--platform={each}" for each in _PLATFORMS), "--only-binary=:all:"]
        wanted = [_IMAGECODECS.get(python, "imagecodecs"), *_COMPILED, *(_FOR_ONNX if onnx else [])]
        _pip("download", "--dest", str(folder), *target, *wanted, *more)


def _pip(command: str, *arguments: str) -> None:
    pip = [sys.executable, "-m", "pip", command, "--no-deps", "--quiet", *arguments]
    result = subprocess.run(pip, capture_output=True, text=True, errors="replace")
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2]
        raise CloudsegError(f"pip could not fetch the wheels ({cause}). --wheels needs pip, and the internet.")


def write_own_wheel(folder: Path) -> Path:
    """A wheel of the cloudseg that is running. An installed package has no project that pip could build one from."""
    from wheel.wheelfile import WheelFile  # An offline notebook, which only reads packs, may lack it.

    installed = distribution("cloudseg")
    info = f"cloudseg-{installed.version}.dist-info"
    files = {
        f"{name}/{file.relative_to(top).as_posix()}": file.read_bytes()
        for name, top in [("cloudseg", _PACKAGE), ("cloudseg/conf", CONF)]
        for file in sorted(top.rglob("*"))
        if file.suffix in (".py", ".yaml", ".html", ".js", ".jinja")
    }
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: cloudseg\nRoot-Is-Purelib: true\nTag: py3-none-any\n"

    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"cloudseg-{installed.version}-py3-none-any.whl"
    with WheelFile(path, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return path
