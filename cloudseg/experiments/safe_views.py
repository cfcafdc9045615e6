"""Keeping an arm's flips and turns from changing what its labels mean. What the user has typed stands."""

from dataclasses import replace

from cloudseg.config.schema import Config
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.inspection.symmetry import unsafe_views
from cloudseg.system.console import say
from cloudseg.system.errors import warn


def with_safe_views(config: Config, catalog: Catalog) -> Config:
    """Training leaves out the views that would swap classes, and prediction averages only those trained on."""
    augment, predict = config.augment, config.predict
    in_use = [name for name in ("hflip", "vflip", "turn") if getattr(augment, name)]
    unsafe = unsafe_views(catalog) if in_use or len(predict.views) > 1 else {}
    for name in (name for name in in_use if name in unsafe):
        if {"augment", f"augment.{name}"} & set(config.typed):
            warn(f"augment.{name} turns one class into another: {unsafe[name]}. Set augment.{name}=0.")
        else:
            say(f"augment.{name} is set to 0, since {unsafe[name]}.")
            augment = replace(augment, **{name: 0.0})  # type: ignore[arg-type]
    is_unknown = bool(augment.albumentations) and not unsafe  # Those transforms may flip.
    allowed = {
        "flips": augment.hflip or is_unknown,
        "vflip": augment.vflip or is_unknown or not predict.flips,
        "turns": augment.hflip and augment.vflip and augment.turn,
    }
    for name in (name for name, is_trained in allowed.items() if getattr(predict, name) and not is_trained):
        if f"predict.{name}" not in config.typed:
            predict = replace(predict, **{name: False})  # type: ignore[arg-type]
        elif unsafe:
            warn(f"predict.{name} averages views that swap classes: {unsafe['turn']}. Set it to false.")
    return (
        config
        if (augment, predict) == (config.augment, config.predict)
        else replace(config, augment=augment, predict=predict)
    )
