"""`cloudseg.load`: a Segmenter from runs or packs. It imports torch only for a model that needs it."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from cloudseg.config.target import Target
from cloudseg.inference.intake import Intake
from cloudseg.inference.onnx_backend import OnnxBackend
from cloudseg.inference.predictor import Backend, Predictor
from cloudseg.inference.segmenter import Segmenter
from cloudseg.runs.comparable import can_blend
from cloudseg.runs.ensemble import Ensemble
from cloudseg.runs.names import MANIFEST, is_pack
from cloudseg.runs.pack import read_pack
from cloudseg.runs.run import Run
from cloudseg.runs.saved import SavedMember, SavedModel
from cloudseg.runs.trust import own_code
from cloudseg.scoring.blend import Blend, Member
from cloudseg.system.errors import CloudsegError, some, unknown
from cloudseg.system.extras import require

Place = str | os.PathLike[str] | Run


def load(*paths: Place | Iterable[Place], device: Any = "auto", trust_code: bool = False) -> Segmenter:
    """The model of a run or a pack, or the blend of several. It needs no training data, cache or network.

    Args:
        device: "auto", "cpu", "cuda", "cuda:1", "mps", or a `torch.device`.
        trust_code: whether to run the copy of a user's own model or downsample method that is stored with it.
    """
    places: list[Any] = []
    for given in paths:
        places += given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    folders = [each.path if isinstance(each, Run) else Path(each).expanduser() for each in places]
    return segmenter_of(open_models(folders, trust_code), str(device or "auto"), trust_code)


def open_models(folders: Sequence[Path], trust_code: bool) -> SavedModel:
    """The model in these folders, less what was true only of the machine that trained it."""
    return _blend_of(folders, trust_code).on_any_machine()


def _blend_of(folders: Sequence[Path], trust_code: bool) -> SavedModel:
    if not folders:
        raise CloudsegError("Name a run folder or a pack to load.")
    runs = {folder: _open_run(folder, trust_code) for folder in folders if not is_pack(folder)}
    if len(runs) == len(set(folders)) > 1 and can_blend(list(runs.values())):
        return SavedModel.of(Ensemble([runs[folder] for folder in folders]))
    if len(set(folders)) == len(runs) == 1:
        return SavedModel.alone(runs[folders[0]])
    return SavedModel.mean_of([SavedModel.alone(runs[each]) if each in runs else read_pack(each) for each in folders])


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


def segmenter_of(model: SavedModel, device: str = "auto", trust_code: bool = False) -> Segmenter:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise unknown("device", device, ["auto", "cpu", "cuda", "cuda:1", "mps"])
    predictors = []
    members = []
    intakes = []
    for member in model.members:
        config = member.config
        with code_of(member, trust_code):
            tier = config.tier
            backend, channels = _backend(member, model.target, device)
        predictors.append(Predictor(backend, config.tiles, config.rule.skip_black))
        members.append(Member(tier.method, config.rule, member.mask_weight, member.presence_weight))
        reading = replace(member.reading, channels=channels // config.data.frames)
        quality = config.cache.quality if config.cache.codec == "jpeg" else None
        intakes.append(Intake(reading, tier, config.data.frames, config.data.frame_target, quality))
    return Segmenter(model.classes, predictors, Blend(members, model.config.data.scoring_size), model.rule, intakes)


def code_of(member: SavedMember, trust_code: bool) -> AbstractContextManager[None]:
    """A context in which the member's own model and downsample method can be imported."""
    names = [member.config.downsample, *([member.config.model.arch] if member.weights else [])]
    return own_code(names, member.code_folder, member.code_digests, trust_code)


def _backend(member: SavedMember, target: Target, device: str) -> tuple[Backend, int]:
    """What runs a member's networks, and how many channels they take."""
    if member.graphs:
        return OnnxBackend(member.graphs, device), member.reading.channels * member.config.data.frames
    for package in ("torch", "segmentation_models_pytorch"):
        require(package, f"{member.path}, which is not an ONNX pack,")
    from cloudseg.inference.saved_networks import torch_backend

    return torch_backend(member, target, device)
