"""Planning for scenes: whether images are read by window. Their blocks are then planned for as images are."""

from dataclasses import replace

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.problems import Problems
from cloudseg.data.finding.layout import Layout
from cloudseg.data.images.base import ImageSet
from cloudseg.data.labels.builder import catalog_of_images
from cloudseg.data.sources.source import Source
from cloudseg.kinds.scene.blocks import Blocks
from cloudseg.kinds.scene.sizes import are_large, needs_regions
from cloudseg.planning.fingerprint import Fingerprint
from cloudseg.planning.image_planner import ImagePlanner
from cloudseg.planning.plan import Choice, Plan

_LARGE = 30_000_000
"""From so many pixels on, an image is better read by window."""


class ScenePlanner(ImagePlanner):
    chooses_folds = False

    def claim(self, plan: Plan, layout: Layout, source: Source) -> Choice | None:
        """Images are read by window if there is only one, or they are very large."""
        given = plan.given
        needs_whole = plan.value("tiles.mode", "random") == "none" or given.data.scoring_size
        if isinstance(source.images, Blocks) or given.data.scenes is False or given.data.frames > 1 or needs_whole:
            return None
        if needs_regions(source):
            return Choice(["data.regions=true"], "There is one image, so regions of it are held out.")
        if are_large(source, _LARGE):
            return Choice(["data.scenes=true"], "The images are very large, so they are read by window.")
        return None

    def fingerprint(self, catalog: Catalog, images: ImageSet, test: ImageSet | None) -> Fingerprint:
        """Blocks are cut from scenes, so they have one scale, and a mask's place in one means nothing."""
        data = super().fingerprint(catalog, images, test)
        return replace(data, is_one_size=False, is_one_scale=True, needs_tiles=True, up_down=0, left_right=0, upright=0)

    def test_load(self, catalog: Catalog, test: ImageSet) -> int:
        return catalog.kind.entries_like(catalog, [entry.size for entry in catalog_of_images(test, Problems()).entries])
