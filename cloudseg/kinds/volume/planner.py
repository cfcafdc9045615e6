"""Planning for volumes: whether images are their slices, and the task."""

from dataclasses import replace

from cloudseg.config.schema import Config, is_of_objects, needs_volumes
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.finding.layout import Layout
from cloudseg.data.images.base import ImageSet
from cloudseg.data.images.files import ImageFiles
from cloudseg.data.sources.source import Source
from cloudseg.kinds import kind_named
from cloudseg.kinds.volume.fingerprint import VolumeFingerprint
from cloudseg.kinds.volume.formats.series import are_slices
from cloudseg.kinds.volume.recipes.patches import Patches
from cloudseg.kinds.volume.recipes.slices import Slices
from cloudseg.kinds.volume.recipes.stored import StoredSlices
from cloudseg.planning.partial_labels import plan_scribbles
from cloudseg.planning.plan import Choice, Plan
from cloudseg.planning.planner import Planner
from cloudseg.planning.question import CROWD
from cloudseg.system.errors import result_or_error

_USUAL_METRICS = Config().metric, "volume_dice"
_TOUCHING = 0.02


class VolumePlanner(Planner[VolumeFingerprint]):
    recipes = Slices(), Patches(), StoredSlices()

    def claim(self, plan: Plan, layout: Layout, source: Source) -> Choice | None:
        """Images are joined into volumes if the metric needs that, or their names or format say that they are."""
        config, images = plan.given, source.images
        if config.data.volumes is not None or config.data.frames > 1 or not isinstance(images, ImageFiles):
            return None
        if needs_volumes(config.metric):
            return Choice(["data.volumes=true"], "The metric scores volumes, so the images are joined as their slices.")
        is_by_image = config.metric != Config().metric or layout.sample or layout.folds_file or layout.group_table
        if is_by_image or not are_slices(images.paths):
            return None
        if result_or_error(lambda: kind_named("volume").check_settings(replace(config, typed=[]))):
            return None
        return Choice(["data.volumes=true"], "The images are the numbered slices of volumes, so they are joined.")

    def fingerprint(self, catalog: Catalog, images: ImageSet, test: ImageSet | None) -> VolumeFingerprint:
        return VolumeFingerprint.of(catalog, images)

    def plan_tasks(self, plan: Plan, data: VolumeFingerprint, has_sample: bool) -> list[tuple[Plan, Target]]:
        plan = plan.fork()
        given, has_metric = plan.given, plan.is_typed("metric") or plan.given.metric not in _USUAL_METRICS
        is_crowd = not has_metric and data.classes == 1 and data.objects >= CROWD
        if data.touching > _TOUCHING and (is_crowd or is_of_objects(given.metric)):
            reason = f"Connected parts would lose {data.touching:.0%} of the objects, so a watershed keeps them apart."
            plan.choose(reason, {"task": "instances"})
        elif data.classes > 1 and data.has_one_class_a_voxel and not has_sample:
            plan.choose(f"No voxel has two of the {data.classes} classes.", {"task": "multiclass"})
        task = Target.of(plan.planned("task") or given.task).task
        if given.metric in _USUAL_METRICS and task.learns_objects:
            plan.choose("That task's usual metric.", {"metric": task.metric})
        elif given.metric in _USUAL_METRICS:
            plan.choose("Each volume is scored as a whole.", {"metric": "volume_dice"})
        plan.choose(
            "Masks are small, so Dice weighs as much as cross-entropy.",
            {"loss.bce": 0.5, "loss.dice": 0.5, "loss.dice_on": "present"},
        )
        plan_scribbles(plan, data.scribbled)
        plan.choose(
            "The rule is fitted on few volumes, so it is used only where it clearly gains.", {"rule.caution": 1.5}
        )

        return [(plan, plan.given.data.target)]
