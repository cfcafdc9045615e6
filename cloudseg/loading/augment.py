"""Augmentation as drawn parameters. Both back ends apply the same ones."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from cloudseg.config.schema import AugmentConfig
from cloudseg.geometry.resize import Size
from cloudseg.system.errors import check_names, unknown

NONE = AugmentConfig(hflip=0, vflip=0, shift=0, scale=0, rotate=0)


def as_policy(augment: Any) -> AugmentConfig:
    """The settings that a Loader's `augment` argument means. An albumentations pipeline gets no warp after it."""
    if isinstance(augment, AugmentConfig):
        return augment
    if isinstance(augment, Mapping):
        check_names("augment setting", augment, (item.name for item in fields(AugmentConfig)))
        return AugmentConfig(**augment)
    if augment is True:
        return AugmentConfig()
    if augment is None or augment is False or callable(augment):
        return NONE
    raise unknown("augment", augment, ["True", "False", "a dict of settings", "an albumentations pipeline"])


@dataclass(frozen=True)
class Draws:
    """One epoch's parameters, with a row for each item of the store."""

    warps: np.ndarray | None
    """(items, 2, 3): takes an output pixel's (x, y, 1) to the place in the stored image that it shows."""
    colours: np.ndarray | None
    """(items, 2): pixels become `clip(pixel * gain + offset)`, before the warp."""
    seeds: np.ndarray
    """(items,) for albumentations."""


def draw(policy: AugmentConfig, random: np.random.Generator, count: int, size: Size) -> Draws:
    # Every value is drawn whether it is used or not, so that arms with different policies stay paired.
    hflip, vflip = random.random((2, count))
    dx, dy, zoom, turn, brightness, contrast = random.uniform(-1, 1, (6, count))
    seeds = random.integers(2**31, size=count)
    quarters = (random.random(count) < policy.turn) * random.choice([-90, 90], count)

    warps = colours = None
    if policy.hflip or policy.vflip or policy.shift or policy.scale or policy.rotate or policy.turn:
        angle = np.deg2rad(turn * policy.rotate + quarters)
        extent = np.array(size[::-1])
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        mirror = np.where([hflip < policy.hflip, vflip < policy.vflip], -1, 1)
        linear = (mirror[:, None] * rotation / (1 + zoom * policy.scale)).transpose(2, 0, 1)
        centre = (extent - 1) / 2
        shift = np.column_stack([dx, dy]) * policy.shift * extent
        offset = centre - np.einsum("nij,nj->ni", linear, centre + shift)
        warps = np.concatenate([linear, offset[..., None]], axis=2)
    if policy.brightness or policy.contrast:
        colours = np.column_stack([1 + contrast * policy.contrast, 255 * brightness * policy.brightness])
    return Draws(warps, colours, seeds)
