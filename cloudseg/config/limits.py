"""Which settings apply. A Limit says that some keys do not, and `enforce` refuses them or warns of them.

The limits that follow from other settings are here. Each task, kind of data and label format adds its own.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from cloudseg.config.keys import Section, settings
from cloudseg.system.errors import CloudsegError, warn
from cloudseg.system.plugins import is_import_path

_SHOWN_WITH_VALUE = ("task", "resize", "cache.format", "tiles.size")
"""Some values of these keys do apply."""
Condition = Callable[[Any], object]


class Limit(NamedTuple):
    keys: str
    """Their dotted names, with spaces between."""
    why: str
    """What follows a key's name in the message."""
    cure: str = ""
    """With a cure, a key that is not at its default is refused. Without one, typing it gets a warning."""
    when: Condition = lambda config: True


def no_effect(keys: str, why: str, when: Condition = lambda config: True) -> Limit:
    return Limit(keys, f"has no effect {why}", when=when)


def only_for_thresholds(task: str) -> list[Limit]:
    """The limits of a task whose rule has no steps."""
    why = f"is for task=multilabel, and this is task={task}"
    return [Limit("rule.relative rule.parts rule.one_object", why, "Set it to false")]


def only_whole_objects(task: str) -> Limit:
    why = f"gives soft labels, and task={task} needs whole objects"
    return Limit("data.pseudo", why, "Add data.pseudo_labels=confident", lambda c: c.data.pseudo_labels == "soft")


def enforce(limits: Sequence[Limit], config: Section, typed: Collection[str] = (), prefix: str = "") -> None:
    """Check a configuration, or one section of it whose keys start with `prefix`."""
    known = settings(config, prefix) if limits else {}
    for limit in limits:
        for key in limit.keys.split():
            is_set = key not in known or known[key].value not in (known[key].default, [])
            is_typed = any(each == key or (key in known and each.startswith(f"{key}.")) for each in typed)
            if not (is_set and (limit.cure or is_typed) and limit.when(config)):
                continue
            if limit.cure:
                value = known[key].value
                shown = f"{key}={value}" if key in _SHOWN_WITH_VALUE else key
                raise CloudsegError(f"{shown} {limit.why}. {limit.cure}.")
            warn(f"{key} {limit.why}.")


AS_VOLUMES = "If the images are the numbered slices of volumes, add data.volumes=true"
WITH_TILES = "resize=native tiles=random (or a scale, as resize=0.5x), or let experiment=auto choose"
ONLY_SINGLE_IMAGES_SLIDE = "Only a model of single images can be slid over a larger one. Remove --slide."
FIXED_INPUTS = Limit(
    "backbone.stored",
    "needs the same inputs in every epoch, and tiles=random draws new ones",
    "Use tiles=grid, or backbone.stored=0",
    lambda config: config.tiles.mode == "random",
)
OF_PARTIAL_LABELS = (
    Limit(
        "trainer.self_training",
        "changes the pixels, and backbone.stored keeps features in their place",
        "Set one of them to 0",
        lambda config: config.backbone.stored,
    ),
    Limit(
        "trainer.self_training",
        "labels pixels, and this task learns objects",
        "Use data.pseudo",
        lambda config: config.data.target.task.learns_objects,
    ),
)
OF_SCALES = (
    Limit(
        "predict.scales",
        "resizes the input, and backbone.stored takes one size",
        "Remove it, or use backbone.freeze",
        lambda config: config.backbone.stored,
    ),
    Limit(
        "predict.scales",
        "would change the lengths that this task predicts",
        "Remove it, or blend runs of several sizes",
        lambda config: config.data.target.task.has_directions,
    ),
)
OF_A_PLAN = no_effect("predict.max_minutes", "without experiment=auto")


def _own_model(config: Any) -> bool:
    return is_import_path(config.model.arch)


OF_OTHER_SETTINGS = [
    no_effect("predict.cases", "without predict.max_minutes", lambda c: not c.predict.max_minutes),
    no_effect("tiles.size tiles.step", "without tiles=grid or tiles=random", lambda c: c.tiles.mode == "none"),
    no_effect("tiles.per_image", "without tiles=random", lambda c: c.tiles.mode != "random"),
    no_effect("cache.quality", "without cache.codec=jpeg", lambda c: c.cache.codec != "jpeg"),
    no_effect("export.quality", "without export.format=jpeg", lambda c: c.export.format != "jpeg"),
    no_effect("loss.gamma", "without loss.focal", lambda c: not c.loss.focal),
    no_effect("loss.dice_on loss.smooth", "without loss.dice", lambda c: not c.loss.dice),
    no_effect("loss.args", "without loss.custom", lambda c: not c.loss.custom),
    no_effect("loss.head", "without model.head=true", lambda c: not (c.model.head or _own_model(c))),
    no_effect(
        "backbone backbone.name backbone.weights",
        "on this model, which has its own encoder",
        lambda c: not c.model.has_backbone,
    ),
    no_effect("augment.dflip augment.tilt", "unless tiles.size has three axes", lambda c: c.tiles.axes != 3),
    no_effect("backbone.weights", "with model.init_from, which gives all the weights", lambda c: c.model.init_from),
    no_effect(
        "trainer.encoder_lr_scale trainer.layer_decay",
        "on an encoder that is stored whole",
        lambda c: c.backbone.stored == "all",
    ),
    no_effect(
        "loss.auxiliary",
        "without trainer.deep_supervision",
        lambda c: not (c.trainer.deep_supervision or _own_model(c)),
    ),
    no_effect("trainer.deep_supervision", "with loss.auxiliary=0", lambda c: not c.loss.auxiliary),
    no_effect("trainer.warmup", "on your own schedule", lambda c: is_import_path(c.trainer.schedule)),
    no_effect(
        "trainer.warmup", "with trainer.schedule=hold, which counts steps", lambda c: c.trainer.schedule == "hold"
    ),
    no_effect(
        "trainer.final_stretch", "with fold=full, which trains on every image anyway", lambda c: c.fold == "full"
    ),
    no_effect("predict.vflip", "without predict.flips=true", lambda c: not c.predict.flips),
    no_effect("predict.vflip", "with predict.turns=true, which takes every flip", lambda c: c.predict.turns),
    no_effect("predict.turns", "beyond the four flips with backbone.stored", lambda c: c.backbone.stored),
    Limit("rule.overlaps", "is for task=objects", "Set it to false", lambda c: not c.data.target.task.has_directions),
    Limit(
        "rule.confidence", "is for task=instances", "Set it to false", lambda c: not c.data.target.task.uses_a_watershed
    ),
    no_effect("rule.peak_share", "unless the gate looks at the peak", lambda c: c.rule.gate in ("head", "none")),
    no_effect(
        "folds data.folds_file", "with data.validation, which is held out instead", lambda c: c.data.named_validation
    ),
    no_effect("folds", "with data.folds_file, which has its own folds", lambda c: c.data.folds_file),
    no_effect(
        "data.band_frame data.mask_file data.valid_file", "without data.band_files", lambda c: not c.data.band_files
    ),
    no_effect("data.frame_target", "without data.frames", lambda c: c.data.frames == 1),
    no_effect("data.demo_images data.demo_size", "with data.root", lambda c: c.data.root),
]
