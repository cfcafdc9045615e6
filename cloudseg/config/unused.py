"""Naming the settings that a user typed and that the rest of the configuration leaves without effect."""

from collections.abc import Callable, Collection

from cloudseg.config.keys import settings
from cloudseg.config.schema import Config
from cloudseg.geometry.spacing import METRES, split_unit
from cloudseg.system.errors import warn
from cloudseg.system.plugins import is_import_path

Condition = Callable[[Config], object]


def _own_model(config: Config) -> bool:
    return is_import_path(config.model.arch)


def _is_a_spacing(resize: str) -> bool:
    return split_unit(resize)[1] in METRES


_NO_EFFECT: list[tuple[tuple[str, ...], Condition, str]] = [
    (("tiles.size", "tiles.step"), lambda c: c.tiles.mode == "none", "without tiles=grid or tiles=random"),
    (("tiles.per_image",), lambda c: c.tiles.mode != "random", "without tiles=random"),
    (("cache.quality",), lambda c: c.cache.codec != "jpeg", "without cache.codec=jpeg"),
    (("export.quality",), lambda c: c.export.format != "jpeg", "without export.format=jpeg"),
    (("loss.gamma",), lambda c: not c.loss.focal, "without loss.focal"),
    (("loss.dice_on", "loss.smooth"), lambda c: not c.loss.dice, "without loss.dice"),
    (("loss.args",), lambda c: not c.loss.custom, "without loss.custom"),
    (("loss.head",), lambda c: not (c.model.head or _own_model(c)), "without model.head=true"),
    (("backbone", "backbone.name", "backbone.weights"), _own_model, "on your own model, which has its own encoder"),
    (("backbone.weights",), lambda c: c.model.init_from, "with model.init_from, which gives all the weights"),
    (("trainer.encoder_lr_scale",), lambda c: c.backbone.stored == "all", "on an encoder that is stored whole"),
    (("trainer.warmup",), lambda c: is_import_path(c.trainer.schedule), "on your own schedule"),
    (("trainer.warmup",), lambda c: c.trainer.schedule == "hold", "with trainer.schedule=hold, which counts steps"),
    (("trainer.final_stretch",), lambda c: c.fold == "full", "with fold=full, which trains on every image anyway"),
    (("predict.vflip",), lambda c: not c.predict.flips, "without predict.flips=true"),
    (("predict.vflip",), lambda c: c.predict.turns, "with predict.turns=true, which takes every flip"),
    (("predict.turns",), lambda c: c.backbone.stored, "beyond the four flips with backbone.stored"),
    (("rule.peak_share",), lambda c: c.rule.gate in ("head", "none"), "unless the gate looks at the peak"),
    (
        ("rule.gate", "rule.peak_share", "rule.at_least_one"),
        lambda c: c.data.target.exclusive,
        "with task=multiclass, whose rule has no gate",
    ),
    (
        ("folds", "data.folds_file"),
        lambda c: c.data.named_validation,
        "with data.validation, which is held out instead",
    ),
    (("folds",), lambda c: c.data.folds_file, "with data.folds_file, which has its own folds"),
    (
        ("data.spacing",),
        lambda c: not _is_a_spacing(c.resize),
        "unless resize is a pixel spacing, such as resize=0.8um",
    ),
    (
        ("data.band_frame", "data.mask_file", "data.valid_file"),
        lambda c: not c.data.band_files,
        "without data.band_files",
    ),
    (("data.frame_target",), lambda c: c.data.frames == 1, "without data.frames"),
    (("data.demo_images", "data.demo_size"), lambda c: c.data.root, "with data.root"),
]
"""Some keys, when they have no effect, and the words for that."""


def name_unused_settings(config: Config, typed: Collection[str]) -> None:
    """Warn of each key in `typed` that changes nothing. A key that is typed at its default is let be."""
    known = settings(config)
    for keys, has_no_effect, why in _NO_EFFECT:
        for key in keys:
            is_set = key not in known or known[key].value != known[key].default
            is_typed = any(each == key or (key in known and each.startswith(f"{key}.")) for each in typed)
            if is_set and is_typed and has_no_effect(config):
                warn(f"{key} has no effect {why}.")
