"""The planner: from a data set, a machine and some minutes to settings. docs/auto.md gives its rules."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from cloudseg.config.data_schema import NO_TEST
from cloudseg.config.schema import Config
from cloudseg.config.target import Target
from cloudseg.data.acceptance import accepted
from cloudseg.data.builder import catalog_of_images
from cloudseg.data.folds import grouped_by
from cloudseg.data.images.base import ImageSet
from cloudseg.data.layout import Layout
from cloudseg.data.problems import Problems
from cloudseg.data.related.search import related_in_the_source
from cloudseg.data.source import Source
from cloudseg.data.split_names import VAL
from cloudseg.geometry.spacing import Spacing
from cloudseg.planning import frozen
from cloudseg.planning.budget import Budget, side_of
from cloudseg.planning.fine_tuning import plan_fine_tuning
from cloudseg.planning.fingerprint import Fingerprint, fingerprint
from cloudseg.planning.machine import Machine, measure_machine
from cloudseg.planning.plan import MINUTES, Choice, Plan
from cloudseg.planning.question import Split, plan_folds, plan_task
from cloudseg.system.threads import importing

_COMPARED = 400
_WORTH_A_STRETCH = 0.15
_MANY_PASSES = 20


def plan_for(config: Config, typed: Collection[str], layout: Layout, source: Source) -> list[Choice]:
    """`source` keeps single objects where the labels have them."""
    with importing("torch"):
        catalog = accepted(source, source.catalog, [])
        test = layout.open_test_images(source.hashes, catalog.reading) if layout.has_test_images else None
        data = fingerprint(catalog, source.images, _spacings_of(test) if test and catalog.entries[0].spacing else ())
        related = related_in_the_source(catalog, source.images, 5, config.cache.folder, _COMPARED)
        own = set(layout.splits.members(VAL, catalog.ids))
        split = Split(
            grouped_by(config.data.group_pattern, catalog), np.array([name in own for name in catalog.ids]), related
        )
    machine = measure_machine(
        replace(config.trainer, cpu_bf16=config.trainer.cpu_bf16 or "trainer.cpu_bf16" not in typed)
    )
    return choices_for(Plan(config, typed), data, split, machine, len(test.ids) if test else 0, bool(layout.sample))


def _spacings_of(test: ImageSet) -> list[Spacing | None]:
    return [entry.spacing for entry in catalog_of_images(test, Problems()).entries]


def choices_for(
    plan: Plan, data: Fingerprint, split: Split, machine: Machine, test: int, has_sample: bool
) -> list[Choice]:
    given = plan.given
    target = plan_task(plan, data, has_sample)
    folds = plan_folds(plan, split)
    predicted = test * (int(given.predict.submit) + int(given.data.test not in (None, NO_TEST)))
    held_out = data.images // folds if folds > 1 else int(split.validation.sum()) or data.images // 5
    budget = Budget(machine, given.trainer.max_minutes or MINUTES, max(held_out, 1), predicted, folds)
    encoding = frozen.encoding_for(plan, data, budget)
    if _suits_a_frozen_encoder(plan, data, target, encoding, budget):
        passes = frozen.plan_frozen(plan, data, encoding, budget)
    else:
        passes = plan_fine_tuning(plan, data, target, budget)
    _plan_stretch(plan, budget.held_out / data.images, passes)
    _plan_loss_and_rule(plan, data, target)
    if plan.is_typed("trainer.epochs") and given.trainer.epochs != "auto":
        plan.choices = [
            choice._replace(settings=own)
            for choice in plan.choices
            if (own := [each for each in choice.settings if "epoch_steps" not in each])
        ]
    else:
        settings = {"trainer.epochs": "auto", "trainer.max_minutes": MINUTES, "trainer.schedule": "hold"}
        plan.choose("The number of epochs is corrected while training, to end just within the limit.", settings)
    plan.choose(
        "No time goes on scores between epochs, and bf16 is used where it is faster.",
        {"trainer.validate_every": 1000, "trainer.cpu_bf16": True},
    )
    return plan.choices


def _suits_a_frozen_encoder(
    plan: Plan, data: Fingerprint, target: Target, encoding: frozen.Encoding, budget: Budget
) -> bool:
    given = plan.given
    if plan.is_typed("backbone"):
        return "dinov2" in given.backbone.name
    if plan.is_typed("model"):
        return given.model.arch in ("Hybrid", "Probe", "MultiProbe")
    is_ruled_out = (
        plan.value("tiles.mode", "none") != "none"
        or plan.is_typed("tiles.size")
        or not plan.value("backbone.stored", "all")
        or not given.backbone.pretrained
        or given.model.init_from
        or (plan.is_typed("resize") and not (given.tier.size or data.is_one_size))
        or (data.spacing and not plan.is_typed("resize"))
    )
    is_a_photo = data.is_colour and side_of(data.size) >= 160 and given.data.frames == 1
    # A CNN traces thin objects better. Telling many classes apart is what the transformer does better.
    least = (0.5 if len(data.classes) > 2 else 1) * frozen.PATCH
    can_be_seen = encoding.width(data) >= least and not target.separates_objects
    return not is_ruled_out and is_a_photo and can_be_seen and frozen.fits(encoding, budget)


def _plan_stretch(plan: Plan, held_out: float, passes: float) -> None:
    """`held_out` is a share of the images, and `passes` is how often training will see each of the others."""
    is_one_fold = plan.given.fold.isdecimal() and not any("fold=all" in each.settings for each in plan.choices)
    if is_one_fold and held_out >= _WORTH_A_STRETCH and passes >= _MANY_PASSES:
        plan.choose(
            f"Images are scarcer than time, so the held-out {held_out:.0%} are trained on too, once they are scored.",
            {"trainer.final_stretch": 0.15},
        )


def _plan_loss_and_rule(plan: Plan, data: Fingerprint, target: Target) -> None:
    rule = plan.given.rule
    if target.exclusive:
        settings = {"loss": "lovasz", "loss.class_weights": "balanced"}
        plan.choose("Each class counts alike in the score, however rare, and so in the loss.", settings)
    elif data.empty < 0.1 and len(data.classes) == 1:
        plan.choose(
            "Nearly every image has a mask, so Dice weighs as much as cross-entropy.",
            {"loss.bce": 0.5, "loss.dice": 0.5},
        )
    plan.choose(
        "The decision rule leaves 0.5 only for a gain that the held-out images make sure of.", {"rule.caution": 1.5}
    )
    is_blobs = len(data.classes) == 1 and data.width > 0.05 * side_of(data.size)
    if is_blobs and target.independent_classes and not (rule.relative or rule.one_object or plan.given.data.objects):
        plan.choose("Objects are large, so the rule may fill holes and drop specks.", {"rule.parts": True})
