"""The planner: from a data set, a machine and some minutes to settings. docs/auto.md gives its rules."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from cloudseg.config.data_schema import NO_TEST
from cloudseg.config.schema import Config, needs_volumes
from cloudseg.config.target import Target
from cloudseg.config.volume_settings import check_volume_settings
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.problems import Problems
from cloudseg.data.finding.layout import Layout
from cloudseg.data.formats.volumes.series import are_slices
from cloudseg.data.groups.traces import traces_of
from cloudseg.data.images.base import ImageSet
from cloudseg.data.images.files import ImageFiles
from cloudseg.data.labels.builder import catalog_of_images
from cloudseg.data.sources.acceptance import accepted
from cloudseg.data.sources.source import Source
from cloudseg.experiments.assignment import assign_folds
from cloudseg.experiments.kin import Assignment
from cloudseg.geometry.resize import side_of
from cloudseg.planning import frozen
from cloudseg.planning.budget import Budget
from cloudseg.planning.fine_tuning import plan_fine_tuning
from cloudseg.planning.fingerprint import Fingerprint, fingerprint
from cloudseg.planning.machine import Machine, measure_machine
from cloudseg.planning.plan import MINUTES, Choice, Plan
from cloudseg.planning.question import plan_folds, plan_task
from cloudseg.planning.scenes import of_blocks
from cloudseg.planning.schedule import plan_stretch
from cloudseg.planning.volumes import VolumeFingerprint, plan_slices, plan_volume_task
from cloudseg.system.errors import blaming_the_image
from cloudseg.system.threads import importing


def plan_for(config: Config, typed: Collection[str], layout: Layout, source: Source) -> list[Choice]:
    """`source` keeps single objects where the labels have them."""
    with importing("torch"):
        catalog = accepted(source, source.catalog, [])
        test = layout.open_test_images(source.hashes, catalog.reading) if layout.has_test_images else None
        data = (
            VolumeFingerprint.of(catalog, source.images) if catalog.has_volumes else _fingerprint(catalog, source, test)
        )
        # Volumes and scenes are looked at once they are stored. Their names and tags say enough for a plan.
        is_large = catalog.has_volumes or catalog.has_scenes
        traces = traces_of(catalog, None if is_large else source.images, config.data, config.cache.folder)
        assign = partial(assign_folds, layout=layout, catalog=catalog, traces=traces)
        assign(config)
    machine = measure_machine(
        replace(config.trainer, cpu_bf16=config.trainer.cpu_bf16 or "trainer.cpu_bf16" not in typed)
    )
    tests = len(test.ids) if test else 0
    if test and catalog.has_scenes:
        tests = catalog.as_many_as([entry.size for entry in catalog_of_images(test, Problems()).entries])
    return choices_for(Plan(config, typed), data, assign, machine, tests, bool(layout.sample))


def _fingerprint(catalog: Catalog, source: Source, test: ImageSet | None) -> Fingerprint:
    tests = catalog_of_images(test, Problems()).entries if test and catalog.entries[0].spacing else []
    found = fingerprint(catalog, source.images, [entry.spacing for entry in tests])
    return of_blocks(found) if catalog.has_scenes else found


def as_volumes(config: Config, layout: Layout, source: Source) -> Choice | None:
    """The choice to join images into volumes, if the metric needs that, or their names or format say that they are."""
    images = source.images
    if config.data.volumes is not None or config.data.frames > 1 or not isinstance(images, ImageFiles):
        return None
    if needs_volumes(config.metric):
        return Choice(["data.volumes=true"], "The metric scores volumes, so the images are joined as their slices.")
    is_by_image = config.metric != Config().metric or layout.sample or layout.folds_file or layout.group_table
    if not (is_by_image or blaming_the_image(lambda: check_volume_settings(config, True))) and are_slices(images.paths):
        return Choice(["data.volumes=true"], "The images are the numbered slices of volumes, so they are joined.")
    return None


def choices_for(
    plan: Plan,
    data: Fingerprint | VolumeFingerprint,
    assign: Callable[[Config], Assignment],
    machine: Machine,
    test: int,
    has_sample: bool,
) -> list[Choice]:
    given = plan.given
    if isinstance(data, VolumeFingerprint):
        plan_volume_task(plan, data, has_sample)
    else:
        target = plan_task(plan, data, has_sample)
    images = data.images
    assignment = plan_folds(plan, assign)
    folds = assignment.count
    predicted = test * (int(given.predict.submit) + int(given.data.test not in (None, NO_TEST)))
    held_out = images // folds if folds > 1 else assignment.held_out
    budget = Budget(machine, given.trainer.max_minutes or MINUTES, max(held_out, 1), predicted, folds)
    share = 1 / folds if folds > 1 else held_out / images
    if isinstance(data, VolumeFingerprint):
        plan_stretch(plan, share, plan_slices(plan, data, budget))
    else:
        plan_stretch(plan, share, _plan_recipe(plan, data, target, budget))
        _plan_loss_and_rule(plan, data, target)
    plan.choose(
        "No time goes on scores between epochs, and bf16 is used where it is faster.",
        {"trainer.validate_every": 1000, "trainer.cpu_bf16": True},
    )
    return plan.choices


def _plan_recipe(plan: Plan, data: Fingerprint, target: Target, budget: Budget) -> float:
    """Returns how many passes over the images fit."""
    encoding = frozen.encoding_for(plan, data, budget)
    if why := _why_fine_tune(plan, data, target, encoding, budget):
        return plan_fine_tuning(plan, data, target, budget, why)
    return frozen.plan_frozen(plan, data, encoding, budget)


def _why_fine_tune(
    plan: Plan, data: Fingerprint, target: Target, encoding: frozen.Encoding, budget: Budget
) -> str | None:
    """What speaks against a frozen encoder, which is the better recipe where nothing does."""
    given, typed = plan.given, "Your settings rule out a frozen DINOv2"
    if plan.is_typed("backbone") and not data.are_blocks:
        return None if "dinov2" in given.backbone.name else typed
    if plan.is_typed("model") and not data.are_blocks:
        return None if given.model.arch in ("Hybrid", "Probe", "MultiProbe") else typed
    is_ruled_out = (
        plan.value("tiles.mode", "none") != "none"
        or plan.is_typed("tiles.size")
        or not plan.value("backbone.stored", "all")
        or not given.backbone.pretrained
        or given.model.init_from
        or (plan.is_typed("resize") and not (given.tier.size or data.is_one_size))
    )
    # A CNN traces thin objects better. Telling many classes apart is what the transformer does better.
    least_width = (0.5 if len(data.classes) > 2 else 1) * frozen.PATCH
    objections = {
        typed: is_ruled_out,
        "Scenes are trained on in tiles": data.are_blocks,
        "Images of one pixel spacing differ in size": data.spacing and not plan.is_typed("resize"),
        "These are not colour photos": not data.is_colour or given.data.frames > 1,
        "The images are too small for a transformer's patches": side_of(data.size) < 160,
        "Objects that touch need fine edges": target.task.learns_objects,
        "The objects are too thin for a transformer's patches": encoding.width(data) < least_width,
        "A transformer would take too long over these images": not frozen.fits(encoding, budget),
    }
    return next((reason for reason, holds in objections.items() if holds), None)


def _plan_loss_and_rule(plan: Plan, data: Fingerprint, target: Target) -> None:
    rule = plan.given.rule
    if target.task.exclusive:
        settings = {"loss": "lovasz", "loss.class_weights": "balanced"}
        plan.choose("Each class counts alike in the score, however rare, and so in the loss.", settings)
    elif data.empty < 0.1 and len(data.classes) == 1:
        plan.choose(
            "Nearly every image has a mask, so Dice weighs as much as cross-entropy.",
            {"loss.bce": 0.5, "loss.dice": 0.5},
        )
    plan.choose(
        "Thresholds are fitted on few images, so they are used only where they clearly gain.", {"rule.caution": 1.5}
    )
    is_blobs = len(data.classes) == 1 and not data.are_blocks and data.width > 0.05 * side_of(data.size)
    if is_blobs and target.task.has_thresholds and not (rule.relative or rule.one_object or plan.given.data.objects):
        plan.choose(
            "Objects are large for their images, so holes may be filled and specks dropped.", {"rule.parts": True}
        )
