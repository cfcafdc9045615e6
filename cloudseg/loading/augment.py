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
    """(items, 2, 3): takes an output pixel's (x, y, 1) to the place in the stored image that it shows.

    Where patches are tilted or flipped in depth, it is (items, 3, 4), for (x, y, z, 1).
    """
    colours: np.ndarray | None
    """(items, 3): pixels become `clip(255 * (pixel / 255) ** power * gain + offset)`, before the warp."""
    seeds: np.ndarray
    """(items,) for albumentations."""
    shades: list[np.ndarray] | None = None
    """For each axis, (items, length). Pixels are then multiplied by these, as by an MRI scanner's bias field."""


def is_warped_in_depth(policy: AugmentConfig, size: Size) -> bool:
    return len(size) == 3 and bool(policy.dflip or policy.tilt)


def draw(policy: AugmentConfig, random: np.random.Generator, count: int, size: Size) -> Draws:
    # Every value is drawn whether it is used or not, so that arms with different policies stay paired.
    hflip, vflip = random.random((2, count))
    dx, dy, zoom, turn, brightness, contrast = random.uniform(-1, 1, (6, count))
    seeds = random.integers(2**31, size=count)
    quarters = (random.random(count) < policy.turn) * random.choice([-90, 90], count)
    dflip = random.random(count)
    gamma, pitch, roll = random.uniform(-1, 1, (3, count))
    slopes = random.uniform(-1, 1, (len(size), count, 2))

    warps = colours = shades = None
    axes = 3 if is_warped_in_depth(policy, size) else 2
    if axes == 3 or policy.hflip or policy.vflip or policy.shift or policy.scale or policy.rotate or policy.turn:
        rotation = _rotation(turn * policy.rotate + quarters, (0, 1))
        if axes == 3:
            rotation = rotation @ _rotation(pitch * policy.tilt, (1, 2)) @ _rotation(roll * policy.tilt, (0, 2))
        mirror = np.where([hflip < policy.hflip, vflip < policy.vflip, dflip < policy.dflip], -1, 1).T
        scale = 1 + np.outer(zoom * policy.scale, [1, 1, policy.tilt > 0])  # Thick slices, never tilted, stay whole.
        linear = (mirror[..., None] * rotation / scale[..., None])[:, :axes, :axes]
        extent = np.array(size[::-1][:axes])
        centre = (extent - 1) / 2
        shift = np.column_stack([dx, dy, 0 * dx])[:, :axes] * policy.shift * extent
        offset = centre - np.einsum("nij,nj->ni", linear, centre + shift)
        warps = np.concatenate([linear, offset[..., None]], axis=2)
    if policy.brightness or policy.contrast or policy.gamma:
        gain, power = 1 + contrast * policy.contrast, 2 ** (gamma * policy.gamma)
        colours = np.column_stack([gain, 255 * brightness * policy.brightness, power])
    if policy.bias:
        places = (np.linspace(-1, 1, length) for length in size)
        shades = [np.exp(policy.bias * own @ [u, u * u - 1 / 3], dtype=np.float32) for own, u in zip(slopes, places)]
    return Draws(warps, colours, seeds, shades)


def _rotation(degrees: np.ndarray, plane: tuple[int, int]) -> np.ndarray:
    """(items, 3, 3)"""
    (first, second), angle = plane, np.deg2rad(degrees)
    matrices = np.tile(np.eye(3), (len(angle), 1, 1))
    matrices[:, first, first] = matrices[:, second, second] = np.cos(angle)
    matrices[:, first, second], matrices[:, second, first] = -np.sin(angle), np.sin(angle)
    return matrices
