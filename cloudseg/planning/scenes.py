"""Planning for scenes: whether images are read by window, and how their blocks are held out."""

from dataclasses import replace

from cloudseg.data.catalog import Catalog
from cloudseg.data.folds import grouped_by
from cloudseg.data.layout import Layout
from cloudseg.data.scene_folds import whole_scenes
from cloudseg.data.source import Source
from cloudseg.planning.fingerprint import Fingerprint
from cloudseg.planning.plan import Choice, Plan
from cloudseg.system.errors import counted

_LARGE = 30_000_000
"""From so many pixels on, an image is better read by window."""


def as_scenes(plan: Plan, layout: Layout, source: Source) -> Choice | None:
    """The choice to read the images by window, if they are too few for the folds or are very large."""
    given = plan.given
    needs_whole = plan.value("tiles.mode", "random") == "none" or given.backbone.stored or given.data.scoring_size
    if source.has_scenes or given.data.scenes is False or given.data.frames > 1 or needs_whole:
        return None
    if source.needs_regions(given.folds) and not layout.folds_file:
        reason = f"With {counted(len(source.images.ids), 'image')} for {given.folds} folds, regions are held out."
        return Choice(["data.regions=true"], reason)
    if source.are_large(_LARGE):
        return Choice(["data.scenes=true"], "The images are very large, so they are read by window.")
    return None


def of_blocks(data: Fingerprint) -> Fingerprint:
    """Blocks are cut from scenes, so they have one scale, and a mask's place in one means nothing."""
    return replace(data, is_one_size=False, is_one_scale=True, are_blocks=True, up_down=0, left_right=0, upright=0)


def plan_scene_folds(plan: Plan, blocks: Catalog) -> int:
    """Returns how many folds could be trained."""
    given = plan.given
    if given.data.validation:
        return 1
    scenes = len(grouped_by(given.data.group_pattern, whole_scenes(blocks)).members)
    if not (given.data.regions or given.data.folds_file):
        if scenes < given.folds and given.data.regions is None:
            plan.choose(
                f"With {counted(scenes, 'scene')} for {given.folds} folds, regions are held out.",
                {"data.regions": True},
            )
        else:
            plan.choose(f"Whole scenes are held out, of {scenes:,}.", {"folds": max(2, min(given.folds, scenes))})
            return int(plan.value("folds", max(2, min(given.folds, scenes))))
    return given.folds
