"""The Segmenter of a SavedModel."""

import re
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache

from cloudseg.blending.blend import Blend, Member
from cloudseg.config.limits import ONLY_SINGLE_IMAGES_SLIDE
from cloudseg.data.images.spacing import TypedSpacing
from cloudseg.data.inspection.profile import Oddities
from cloudseg.inference.backends import backend_for
from cloudseg.inference.intake import Intake
from cloudseg.inference.scale import Scale
from cloudseg.inference.segmenter import Segmenter
from cloudseg.runs.saved import SavedMember, SavedModel
from cloudseg.runs.trust import own_code
from cloudseg.system.errors import CloudsegError, unknown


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
            backend, channels = backend_for(member, model.target, device)
            predictor = member.reading.kind.predictor(backend, config, model.target, config.rule.skip_black)
        predictors.append(predictor)
        options = config.rule if model.rule.reads_presence else replace(config.rule, gate="none")
        members.append(Member(tier.method, options, member.mask_weight, member.presence_weight))
        reading = replace(member.reading, channels=channels // member.stack_size)
        quality = config.cache.quality if config.cache.codec == "jpeg" else None
        data, spacing = config.data, TypedSpacing.of(config.data) if model.kind.axes == 2 else None
        # Masks that are scored at one size are of whole pictures, however many pixels those have.
        asked = next(
            (each for each in (model.slide, config.predict.slide) if each is not None),
            False if data.scoring_size else None,
        )
        scale = Scale(tier, config.tiles, member.profile, model.target, reading.by_window, asked, cache(member.look))
        if model.slide and data.frames > 1:
            raise CloudsegError(ONLY_SINGLE_IMAGES_SLIDE)
        intake = Intake(reading, tier, data.frames, data.frame_target, quality, member.profile, spacing)
        intakes.append(replace(intake, scale=scale) if data.frames == 1 else intake)
    blend = Blend(members, model.config.data.scoring_size)
    return model.kind.segmenter(
        model, model.classes, predictors, blend, model.rule, intakes, Oddities(model.any_values), model.colours
    )


def code_of(member: SavedMember, trust_code: bool) -> AbstractContextManager[None]:
    """A context in which the member's own model and downsample method can be imported."""
    names = [member.config.downsample, *([member.config.model.arch] if member.weights else [])]
    return own_code(names, member.code_folder, member.code_digests, trust_code)
