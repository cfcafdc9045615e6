"""`cloudseg.pack`: a model to hand over, from Python."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from cloudseg.overrides.spelling import command_of
from cloudseg.packs import packing
from cloudseg.packs.load import ModelPath
from cloudseg.runs.find import paths_of
from cloudseg.system.errors import CloudsegError


def pack(
    *runs: ModelPath | Iterable[ModelPath],
    out: str | os.PathLike[str] = "pack",
    onnx: bool = False,
    int8: bool = False,
    presence: Iterable[ModelPath] = (),
    fit_weights: bool = False,
    images: Iterable[str | os.PathLike[str]] = (),
    wheels: Sequence[str] | bool | None = None,
    backend: str | None = None,
    trust_code: bool = False,
) -> Path:
    """Write all that prediction needs into one folder, as `cloudseg pack` does, and return that folder.

    Args:
        runs: runs, their folders, a model from `cloudseg.load` or a comparison. Several are blended.
        out: a folder that is new or empty.
        onnx: whether it predicts with ONNX Runtime, and without torch.
        int8: as `onnx`, with a CNN in 8-bit integers if its held-out score falls by under 0.003.
        presence: runs that decide which classes an image has.
        fit_weights: whether runs are weighed by their out-of-fold predictions, and not equally.
        images: files or folders on which ONNX is compared with torch. By default, the run's own.
        wheels: True adds wheels for an offline notebook. A list names the versions of Python.
        backend, trust_code: as for `cloudseg.load`.
    """
    if not (folders := paths_of(runs)):
        raise CloudsegError("Name a run to pack.")
    (folder,) = paths_of([out])
    versions = [] if wheels is True else [wheels] if isinstance(wheels, str) else None if wheels is False else wheels
    compared = list(map(str, paths_of([images])))
    options = paths_of([presence]), fit_weights, onnx, compared, versions, trust_code, backend, int8
    packing.pack(packing.PackRequest(folders, folder, *options), command_of)
    return folder
