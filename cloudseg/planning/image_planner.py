"""The Planner of images: a head on a frozen transformer where that suits them, and else a fine-tuned CNN."""

from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.problems import Problems
from cloudseg.data.images.base import ImageSet
from cloudseg.data.labels.builder import catalog_of_images
from cloudseg.geometry.resize import side_of
from cloudseg.planning import frozen
from cloudseg.planning.budget import Budget
from cloudseg.planning.fine_tuning import plan_fine_tuning
from cloudseg.planning.fingerprint import Fingerprint, fingerprint
from cloudseg.planning.plan import Plan
from cloudseg.planning.planner import Planner
from cloudseg.planning.question import plan_task


class ImagePlanner(Planner[Fingerprint]):
    def fingerprint(self, catalog: Catalog, images: ImageSet, test: ImageSet | None) -> Fingerprint:
        tests = catalog_of_images(test, Problems()).entries if test and catalog.entries[0].spacing else []
        return fingerprint(catalog, images, [entry.spacing for entry in tests])

    def plan_task(self, plan: Plan, data: Fingerprint, has_sample: bool) -> Target:
        return plan_task(plan, data, has_sample)

    def plan_recipe(self, plan: Plan, data: Fingerprint, target: Target, budget: Budget) -> float:
        encoding = frozen.encoding_for(plan, data, budget)
        if why := _why_fine_tune(plan, data, target, encoding, budget):
            return plan_fine_tuning(plan, data, target, budget, why)
        return frozen.plan_frozen(plan, data, encoding, budget)

    def plan_loss_and_rule(self, plan: Plan, data: Fingerprint, target: Target) -> None:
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
        is_blobs = len(data.classes) == 1 and not data.needs_tiles and data.width > 0.05 * side_of(data.size)
        if (
            is_blobs
            and target.task.has_thresholds
            and not (rule.relative or rule.one_object or plan.given.data.objects)
        ):
            plan.choose(
                "Objects are large for their images, so holes may be filled and specks dropped.", {"rule.parts": True}
            )


def _why_fine_tune(
    plan: Plan, data: Fingerprint, target: Target, encoding: frozen.Encoding, budget: Budget
) -> str | None:
    """What speaks against a frozen encoder, which is the better recipe where nothing does."""
    given, typed = plan.given, "Your settings rule out a frozen DINOv2"
    if plan.is_typed("backbone") and not data.needs_tiles:
        return None if "dinov2" in given.backbone.name else typed
    if plan.is_typed("model") and not data.needs_tiles:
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
        "Scenes are trained on in tiles": data.needs_tiles,
        "Images of one pixel spacing differ in size": data.spacing and not plan.is_typed("resize"),
        "These are not colour photos": not data.is_colour or given.data.frames > 1,
        "The images are too small for a transformer's patches": side_of(data.size) < 160,
        "Objects that touch need fine edges": target.task.learns_objects,
        "The objects are too thin for a transformer's patches": encoding.width(data) < least_width,
        "A transformer would take too long over these images": not frozen.fits(encoding, budget),
    }
    return next((reason for reason, holds in objections.items() if holds), None)
