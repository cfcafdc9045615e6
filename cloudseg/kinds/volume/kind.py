"""Volumes as a Kind. A 2-D network sees stacks of their slices, and a 3-D one sees patches."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cloudseg.config.limits import ONLY_SINGLE_IMAGES_SLIDE, Limit, no_effect
from cloudseg.config.mask_values import BACKGROUND
from cloudseg.config.schema import CACHE_DIR, Config, TilesConfig
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.entry import Entry
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.finding.layout import Layout
from cloudseg.data.finding.search import Search
from cloudseg.data.formats.reading import Reading
from cloudseg.data.images.base import ImageSet
from cloudseg.data.inspection.profile import ImageProfile
from cloudseg.data.labels.base import LabelFormat
from cloudseg.data.stores.live import LiveStore
from cloudseg.data.stores.store import Store, View
from cloudseg.geometry.grid import Turn
from cloudseg.geometry.resize import Size, parse_size, show_size
from cloudseg.geometry.spacing import lengths_from
from cloudseg.kinds.base import Kind
from cloudseg.kinds.volume.entry import Volume, volumes_of
from cloudseg.kinds.volume.patches import AlongAxes
from cloudseg.kinds.volume.planes import ThreePlanes
from cloudseg.kinds.volume.reading.search import label_volumes_in, may_be_volumes
from cloudseg.kinds.volume.reading.stacked_labels import StackedLabels
from cloudseg.kinds.volume.reading.testing import folder_of_test_volumes, open_test_volumes, scans_of_the_test_split
from cloudseg.kinds.volume.rule import Argmax3D, Thresholds3D, family_from
from cloudseg.kinds.volume.slices import SliceStacks
from cloudseg.scoring.base import Areas, Metric
from cloudseg.scoring.families import RuleFamily
from cloudseg.scoring.metrics import METRICS
from cloudseg.scoring.scorer import CaseScore
from cloudseg.scoring.steps import Step
from cloudseg.system.errors import CloudsegError, counted
from cloudseg.system.plugins import is_import_path

if TYPE_CHECKING:
    from cloudseg.inference.cases import CaseFiles
    from cloudseg.inference.predictor import Backend, Predictor
    from cloudseg.inference.segmenter import Segmenter
    from cloudseg.planning.planner import Planner
    from cloudseg.runs.saved import SavedModel
    from cloudseg.submission.paired.tables import PairedTables

_FOR_IMAGES = "is for images, and these are volumes"
_FOR_SLICES = "is for a 2-D network, and tiles.size has three axes"


def _in_patches(config: Config) -> bool:
    return config.tiles.axes == 3


class Volumes(Kind):
    name = noun = "volume"
    item_noun = "slice"
    pixel_noun = "voxel"
    axes = 3
    is_large = True
    requirements = ("pynrrd",)
    limits = (
        Limit(
            "task",
            "learns outlines in images, and these are volumes",
            "Use task=instances",
            lambda c: c.data.target.task.has_directions,
        ),
        Limit("data.frames", _FOR_IMAGES, "slices.neighbours sets how many slices are stacked"),
        Limit(
            "data.spacing",
            "is one length or three for volumes",
            "Write it as 5nm or as 3x1.5x1.5mm",
            lambda c: c.data.spacing and not lengths_from(c.data.spacing, 3),
        ),
        Limit("data.submission_size", _FOR_IMAGES, "They are scored on their own grids"),
        Limit(
            "cache.format",
            "would decode a whole volume for each slice",
            "Use memmap",
            lambda c: c.cache.format != "auto",
        ),
        Limit("rule.skip_black", _FOR_IMAGES, "Set it to false"),
        no_effect("data.block data.margin data.skip_blank", "on volumes"),
        Limit(
            "tiles.size",
            "has three axes, and this model takes two",
            "Use model=slim3d or model=unet3d, or give tiles.size=HxW",
            lambda config: _in_patches(config) and not (config.model.is_3d or is_import_path(config.model.arch)),
        ),
        Limit(
            "model.arch",
            "is a 3-D network, and trains on patches",
            "Add tiles=random tiles.size=DxHxW",
            lambda config: config.model.is_3d and not _in_patches(config),
        ),
        Limit("backbone.stored augment.albumentations", _FOR_SLICES, "Remove it", _in_patches),
        no_effect("slices.neighbours slices.empty", "when tiles.size has three axes", _in_patches),
    )
    refusals: ClassVar = {
        "export": "export writes images, and these are volumes. To keep a resized copy, use `cloudseg prepare`.",
        "bench": "bench times images, and these are volumes. Train an epoch: its line has the speed and the data wait.",
    }
    spacing_cure = "Set it with data.voxel_size=3x1.5x1.5mm, or give resize as a scale, such as 0.5x."
    pictures_across = 2

    def check_metric(self, metric: str) -> None:
        """Every metric takes volumes."""

    def found_labels(
        self, search: Search, found: LabelFormat | CloudsegError | None
    ) -> LabelFormat | CloudsegError | None:
        return (may_be_volumes(search, found) and self.labels_in(search)) or found

    def claimed_labels(self, labels: LabelFormat, reading: Reading | None) -> LabelFormat:
        is_asked = labels.data.volumes or (reading and reading.kind == self)
        return StackedLabels(labels) if is_asked and labels.kind != self else labels

    def labels_in(self, search: Search) -> LabelFormat | None:
        return label_volumes_in(search)

    def has_test_cases(self, layout: Layout) -> bool:
        return bool(scans_of_the_test_split(layout) or folder_of_test_volumes(layout))

    def open_test(self, layout: Layout, hashes: FileHashes, reading: Reading | None) -> ImageSet:
        return open_test_volumes(layout, hashes, reading)

    def entry_from(self, line: dict[str, Any]) -> Entry:
        return Volume.from_dict(line)

    def completed_profile(self, profile: ImageProfile, catalog: Catalog) -> ImageProfile:
        grids = [each.grid for each in volumes_of(catalog)]
        voxels = [each.spacing for each in grids if each.spacing]
        return replace(
            profile,
            voxel=tuple(np.median(voxels, axis=0).tolist()) if voxels else None,
            is_oriented=any(each.columns_first or each.turn != Turn() for each in grids),
        )

    def planner(self) -> "Planner[Any]":
        from cloudseg.kinds.volume.planner import VolumePlanner

        return VolumePlanner()

    def check_store(self, store: Store) -> None:
        if isinstance(store, LiveStore):
            raise CloudsegError(
                "Volumes are trained on from a store, and there is no room for one. Use ", CACHE_DIR, "."
            )

    def training_items(self, config: Config, store: Store) -> Store:
        if _in_patches(config):
            return super().training_items(config, View(store, AlongAxes(store, config.slices.axes)))
        trainer, is_fixed = config.trainer, bool(config.backbone.stored)
        stacks = SliceStacks(store, config.slices, config.tiles, trainer.with_mask, is_fixed, trainer.self_training > 0)
        return View(store, stacks)

    def all_items(self, config: Config, store: Store) -> Store:
        return self.training_items(replace(config, slices=replace(config.slices, empty=1)), store)

    def slices(self, store: Store, *arguments: Any) -> Store:
        cut, size = arguments
        tiles = TilesConfig("random", show_size(parse_size(size, "size"))) if size else TilesConfig()
        return View(store, SliceStacks(store, cut, tiles)) if store.axes == 3 else super().slices(store)

    def stack_size(self, config: Config) -> int:
        return 1 if _in_patches(config) else 2 * config.slices.neighbours + 1

    def rule_family(self, catalog: Catalog, steps: Sequence[Step], metric: str) -> RuleFamily:
        by_class = not getattr(METRICS.get(metric), "joins_classes", False)
        if catalog.target.task.learns_objects:
            family = super().rule_family(catalog, steps, metric)
            family.by_class = by_class
            return family
        if catalog.target.task.exclusive:
            return Argmax3D(True, by_class)
        return Thresholds3D(bool(catalog.legend), by_class, steps)

    def stored_family(self, content: dict[str, Any]) -> RuleFamily | None:
        return family_from(content)

    def pixel_sizes(self, catalog: Catalog) -> tuple[str, np.ndarray]:
        spacings = [each.grid.spacing for each in volumes_of(catalog)]
        return ("mL", np.prod(np.array(spacings), axis=1) / 1000) if all(spacings) else super().pixel_sizes(catalog)

    def scored_masks(self, classes: Sequence[str], areas: Areas) -> np.ndarray:
        """The background is never scored, nor is a class that is empty on both sides."""
        return np.asarray((areas.predicted + areas.true > 0) & np.not_equal(classes, BACKGROUND))

    def scores_of_folders(
        self, folder: Path, truth: Path, metric: Metric, settings: dict[str, Any]
    ) -> list[CaseScore] | None:
        from cloudseg.kinds.volume.paired import holds_volumes, scores_of_folders

        return scores_of_folders(folder, truth, metric, settings) if holds_volumes(folder, metric, settings) else None

    def scores_of_tables(self, tables: "PairedTables", metric: Metric) -> list[CaseScore] | None:
        from cloudseg.kinds.volume.paired import scores_of_slices

        return scores_of_slices(tables, metric) if metric.by_volume else None

    def predictor(self, backend: "Backend", config: Config, target: Target, find_black: bool) -> "Predictor":
        from cloudseg.kinds.volume.predictor import VolumePredictor

        return VolumePredictor(backend, config.tiles, slices=config.slices, tier=config.tier, target=target)

    def segmenter(self, model: "SavedModel", *fields: Any) -> "Segmenter":
        from cloudseg.kinds.volume.segmenter import VolumeSegmenter

        if model.slide:
            raise CloudsegError(ONLY_SINGLE_IMAGES_SLIDE)
        return replace(VolumeSegmenter(*fields), data=model.config.data)

    def case_files(self) -> "CaseFiles":
        from cloudseg.kinds.volume.cases import VolumeFiles

        return VolumeFiles()

    def describe(self, catalog: Catalog) -> list[str]:
        grids = [each.grid for each in volumes_of(catalog)]
        shapes = (
            f"{counted(len(grids), 'volume')} of slices x rows x columns: {_spread([each.shape for each in grids])}"
        )
        spacings = [each.spacing for each in grids if each.spacing]
        return [shapes, f"Spacing in mm: {_spread(spacings)}"] if spacings else [shapes]

    def picture(self, catalog: Catalog, row: int, pixels: np.ndarray) -> np.ndarray:
        return _planes(catalog, row).image(pixels)

    def picture_size(self, catalog: Catalog, row: int) -> Size:
        return _planes(catalog, row).size

    def pictured(self, catalog: Catalog, row: int, masks: np.ndarray, names: Sequence[str] = ()) -> np.ndarray:
        return _planes(catalog, row).masks(masks, names or catalog.classes)


def _planes(catalog: Catalog, row: int) -> ThreePlanes:
    """Those through a volume's true masks."""
    return ThreePlanes(volumes_of(catalog)[row].foreground(catalog.classes))


def _spread(triples: Sequence[Sequence[float]]) -> str:
    least, median, most = map(show_size, np.percentile(triples, [0, 50, 100], axis=0, method="nearest"))
    return median if least == most else f"{median} (from {least} to {most})"


KIND = Volumes()
