"""`cloudseg.load`: a Segmenter from runs or packs. It imports torch only for a model that needs it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cloudseg.blending.choice import choose
from cloudseg.blending.models import mean_of_models, model_of_run
from cloudseg.inference.from_saved import segmenter_of
from cloudseg.inference.segmenter import Segmenter
from cloudseg.packs.manifest import read_pack
from cloudseg.runs.comparable import can_blend
from cloudseg.runs.find import paths_of
from cloudseg.runs.names import MANIFEST, is_pack
from cloudseg.runs.run import Run
from cloudseg.runs.saved import SavedModel
from cloudseg.system.errors import CloudsegError, some

ModelPath = str | os.PathLike[str] | Run | Segmenter


def load(
    *paths: ModelPath | Iterable[ModelPath],
    device: Any = "auto",
    trust_code: bool = False,
    backend: str | None = None,
    slide: bool | None = None,
    any_values: bool = False,
) -> Segmenter:
    """The model of a run or a pack, or the blend of several. It needs no training data, cache or network.

    Args:
        paths: folders of runs or packs, `Run` objects, or lists of those.
        device: "auto", "cpu", "cuda", "cuda:1", "mps", or a `torch.device`.
        trust_code: whether to run the copy of a user's own model or downsample method that is stored with it.
        backend: as the key `trainer.backend`. By default it is the run's.
        slide: whether the model is slid over larger images at its training scale. By default each is judged.
        any_values: whether to predict images whose values seem to be in another unit than the training images'.
    """
    folders = paths_of(paths)
    model = open_models(folders, trust_code).as_asked(backend, slide, any_values)
    options = {"device": device, "trust_code": trust_code, "backend": backend, "slide": slide, "any_values": any_values}
    return replace(segmenter_of(model, str(device or "auto"), trust_code), paths=folders, options=options)


def open_models(folders: Sequence[Path], trust_code: bool) -> SavedModel:
    """The model in these folders, less what was true only of the machine that trained it."""
    return _blend_of(folders, trust_code).on_any_machine()


def _blend_of(folders: Sequence[Path], trust_code: bool) -> SavedModel:
    if not folders:
        raise CloudsegError("Name a run folder or a pack to load.")
    folders = folders if len(set(folders)) > 1 or is_pack(folders[0]) else folders[:1]
    runs = {folder: _open_run(folder, trust_code) for folder in folders if not is_pack(folder)}
    if len(runs) == len(set(folders)) > 1 and can_blend(list(runs.values())):
        return choose([runs[folder] for folder in folders]).model
    return mean_of_models([model_of_run(runs[each]) if each in runs else read_pack(each) for each in folders])


def _open_run(folder: Path, trust_code: bool) -> Run:
    below = sorted(file.parent.name for name in ("run.json", MANIFEST) for file in folder.glob(f"*/{name}"))
    if below and not (folder / "run.json").exists():
        raise CloudsegError(
            f"{folder} is not a run or a pack, but it holds some: {some(below)}. Name one of those, or "
            "let `cloudseg pack` choose a blend from the folder."
        )
    if any(folder.glob("model-*/*")):
        raise CloudsegError(f"{folder / MANIFEST} is missing. Copy the whole pack.")
    return Run(folder, trust_code=trust_code)
