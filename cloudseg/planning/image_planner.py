"""The Planner of images: a frozen or a fine-tuned transformer, or a fine-tuned CNN."""

from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.problems import Problems
from cloudseg.data.images.base import ImageSet
from cloudseg.data.labels.builder import catalog_of_images
from cloudseg.geometry.resize import side_of
from cloudseg.planning.fingerprint import Fingerprint, fingerprint
from cloudseg.planning.partial_labels import plan_scribbles
from cloudseg.planning.plan import Plan
from cloudseg.planning.planner import Planner
from cloudseg.planning.question import plan_tasks
from cloudseg.planning.recipes.fine_tuning import FineTuning
from cloudseg.planning.recipes.frozen import Frozen
from cloudseg.planning.recipes.unfrozen import Unfrozen
from cloudseg.scoring.metrics import metric_named


class ImagePlanner(Planner[Fingerprint]):
    recipes = Unfrozen(), Frozen(), FineTuning()

    def fingerprint(self, catalog: Catalog, images: ImageSet, test: ImageSet | None) -> Fingerprint:
        tests = catalog_of_images(test, Problems()).entries if test and catalog.entries[0].spacing else []
        return fingerprint(catalog, images, [entry.spacing for entry in tests])

    def plan_tasks(self, plan: Plan, data: Fingerprint, has_sample: bool) -> list[tuple[Plan, Target]]:
        forks = plan_tasks(plan, data, has_sample)
        for fork, target in forks:
            _plan_loss(fork, data, target)
            plan_scribbles(fork, data.labelled)
            _plan_rule(fork, data, target)
            _plan_overlaps(fork, data, has_sample)
        return forks

    def as_scored(self, data: Fingerprint, plan: Plan) -> Fingerprint:
        return data.weighed_by(metric_named(plan.planned("metric") or plan.given.metric))


def _plan_loss(plan: Plan, data: Fingerprint, target: Target) -> None:
    even = {"loss.bce": 0.5, "loss.dice": 0.5}
    if target.task.exclusive:
        reason = "Each class counts alike in the score, however rare, and so it does in Dice."
        plan.choose(reason, even | {"loss.dice_on": "present"})
    elif min(data.shares) < 0.05 or data.empty > 0.5:
        reason = "Dice weighs as much as cross-entropy. On the many empty masks it would reward predicting nothing."
        plan.choose(reason, even | {"loss.dice_on": "present"})
    elif data.empty < 0.1 and len(data.classes) == 1:
        plan.choose("Nearly every image has a mask, so Dice weighs as much as cross-entropy.", even)


def _plan_rule(plan: Plan, data: Fingerprint, target: Target) -> None:
    rule = plan.given.rule
    plan.choose(
        "Thresholds are fitted on few images, so they are used only where they clearly gain.", {"rule.caution": 1.5}
    )
    if target.task.uses_a_watershed:
        plan.choose("A false object lowers the score, so doubtful ones are dropped.", {"rule.confidence": True})
    is_blobs = len(data.classes) == 1 and not data.needs_tiles and data.width > 0.05 * side_of(data.size)
    if is_blobs and target.task.has_thresholds and not (rule.relative or rule.one_object or plan.given.data.objects):
        plan.choose(
            "Objects are large for their images, so holes may be filled and specks dropped.", {"rule.parts": True}
        )


def _plan_overlaps(plan: Plan, data: Fingerprint, has_sample: bool) -> None:
    """Kaggle's usual table forbids them, and panoptic quality is defined without them."""
    given = plan.given
    are_allowed = given.metric != "panoptic" and not (has_sample and given.data.rle_form == "pairs")
    if (plan.planned("task") or given.task) == "objects" and are_allowed and max(data.overlapping, data.overlap) > 0.01:
        plan.choose("The labelled objects overlap, so the predicted ones may too.", {"rule.overlaps": True})
