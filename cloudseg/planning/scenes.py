"""Planning for scenes: whether images are read by window, and how their blocks are held out."""

from dataclasses import replace

from cloudseg.data.finding.layout import Layout
from cloudseg.data.sources.source import Source
from cloudseg.planning.fingerprint import Fingerprint
from cloudseg.planning.plan import Choice, Plan

_LARGE = 30_000_000
"""From so many pixels on, an image is better read by window."""


def as_scenes(plan: Plan, layout: Layout, source: Source) -> Choice | None:
    """The choice to read the images by window, if there is only one or they are very large."""
    given = plan.given
    needs_whole = plan.value("tiles.mode", "random") == "none" or given.backbone.stored or given.data.scoring_size
    if source.has_scenes or given.data.scenes is False or given.data.frames > 1 or needs_whole:
        return None
    if source.needs_regions and not layout.folds_file:
        return Choice(["data.regions=true"], "There is one image, so regions of it are held out.")
    if source.are_large(_LARGE):
        return Choice(["data.scenes=true"], "The images are very large, so they are read by window.")
    return None


def of_blocks(data: Fingerprint) -> Fingerprint:
    """Blocks are cut from scenes, so they have one scale, and a mask's place in one means nothing."""
    return replace(data, is_one_size=False, is_one_scale=True, are_blocks=True, up_down=0, left_right=0, upright=0)
