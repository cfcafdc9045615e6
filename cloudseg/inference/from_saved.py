"""The Segmenter of a SavedModel."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from cloudseg.blending.blend import Blend, Member
from cloudseg.data.spacing import SpacingColumn
from cloudseg.inference.backends import backend_for
from cloudseg.inference.head_start import read_while_importing
from cloudseg.inference.intake import Intake
from cloudseg.inference.segmenter import Segmenter
from cloudseg.inference.volumes import VolumeSegmenter, predictor_for
from cloudseg.runs.saved import SavedMember, SavedModel
from cloudseg.runs.trust import own_code
from cloudseg.system.errors import unknown


def segmenter_of(
    model: SavedModel, device: str = "auto", trust_code: bool = False, first_images: Sequence[Path] = ()
) -> Segmenter:
    """`first_images` are files that it is about to predict. Some are read while the networks' libraries load."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise unknown("device", device, ["auto", "cpu", "cuda", "cuda:1", "mps"])
    intakes = [_intake_of(member, trust_code) for member in model.members]
    if any(member.weights for member in model.members):
        read_while_importing(intakes, first_images)
    predictors = []
    members = []
    for number, member in enumerate(model.members):
        config, intake = member.config, intakes[number]
        with code_of(member, trust_code):
            backend, channels = backend_for(member, model.target, device)
            predictors.append(predictor_for(backend, config, model.has_volumes, config.rule.skip_black))
        members.append(Member(intake.tier.method, config.rule, member.mask_weight, member.presence_weight))
        if (channels := channels // member.stack_size) != intake.reading.channels:  # It was trained on arrays.
            intakes[number] = replace(intake, reading=replace(intake.reading, channels=channels), ready={})
    blend = Blend(members, model.config.data.scoring_size)
    if model.has_volumes:
        return VolumeSegmenter(model.classes, predictors, blend, model.rule, intakes, data=model.config.data)
    return Segmenter(model.classes, predictors, blend, model.rule, intakes)


def _intake_of(member: SavedMember, trust_code: bool) -> Intake:
    config, data = member.config, member.config.data
    with code_of(member, trust_code):
        tier = config.tier
    quality = config.cache.quality if config.cache.codec == "jpeg" else None
    return Intake(member.reading, tier, data.frames, data.frame_target, quality, member.profile, SpacingColumn.of(data))


def code_of(member: SavedMember, trust_code: bool) -> AbstractContextManager[None]:
    """A context in which the member's own model and downsample method can be imported."""
    names = [member.config.downsample, *([member.config.model.arch] if member.weights else [])]
    return own_code(names, member.code_folder, member.code_digests, trust_code)
