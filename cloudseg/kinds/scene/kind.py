"""Scenes as a Kind. A catalog has an entry for each block, and a store keeps each scene in one piece."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np

from cloudseg.config.limits import WITH_TILES, Limit
from cloudseg.config.schema import CacheConfig, Config
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.entry import Entry
from cloudseg.data.cases.problems import Problems
from cloudseg.data.finding.layout import Layout
from cloudseg.data.groups.kin import Assignment
from cloudseg.data.groups.traces import Traces
from cloudseg.data.images.base import BadImage, ImageSet
from cloudseg.data.labels.base import ImageLabels, LabelFormat, Labels
from cloudseg.data.sources.source import Source
from cloudseg.data.stores.disk import DiskStore
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resampling import check_by_window
from cloudseg.geometry.resize import Size, show_size
from cloudseg.kinds.base import OF_TWO_AXES, Kind, T
from cloudseg.kinds.scene.blocks import Blocks
from cloudseg.kinds.scene.entry import Block, blocks_of
from cloudseg.kinds.scene.folds import assign_blocks, with_groups_of
from cloudseg.kinds.scene.labels import in_blocks
from cloudseg.kinds.scene.scoring import fit_on_blocks, shared_out, tallies_of
from cloudseg.kinds.scene.sizes import are_large, needs_regions
from cloudseg.kinds.scene.store import SceneStore
from cloudseg.kinds.scene.windows import SceneWindows
from cloudseg.scoring.base import Areas, Metric
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.families import RuleFamily
from cloudseg.scoring.rule import Rule
from cloudseg.system.errors import CloudsegError, counted, some

if TYPE_CHECKING:
    from cloudseg.inference.predictor import Backend, Predictor
    from cloudseg.inference.segmenter import Segmenter
    from cloudseg.planning.planner import Planner

_ENOUGH_SCENES = 5
"""With so many, an interval resamples scenes. With fewer, it resamples blocks."""
_NEEDS_WHOLE = "needs whole images, and these are scenes, which are read by window"


class Scenes(Kind):
    name = "scene"
    noun = "block"
    is_large = True
    scores_whole_cases = False
    limits = (
        *OF_TWO_AXES,
        Limit("data.frames", _NEEDS_WHOLE, "Set it to 1"),
        Limit("data.pseudo", _NEEDS_WHOLE, "Predict with --format geotiff, and add those labels with data.extra"),
        Limit("data.submission_size", _NEEDS_WHOLE, "Set it to native"),
        Limit(
            "model.head rule.relative rule.parts rule.one_object rule.at_least_one rule.skip_black",
            _NEEDS_WHOLE,
            "Set it to false",
        ),
    )
    refusals: ClassVar = {
        "export": "export writes whole images, and these are scenes. For a resized copy, use `cloudseg prepare`."
    }

    def check_settings(self, config: Config) -> None:
        if config.tiles.mode == "none" and not config.tier.size:
            raise CloudsegError(f"These images are scenes, which are too large to train on whole. Use {WITH_TILES}.")
        check_by_window(config.tier.method)
        super().check_settings(config)

    def claims(self, source: Source, tiled: bool) -> bool:
        data = source.data
        is_asked = data.scenes or data.regions or (data.scenes is None and source.images.has_too_large)
        return bool(is_asked or (tiled and needs_regions(source)))

    def opened(self, source: Source) -> Source:
        if source.kind.axes != self.axes:
            raise CloudsegError("data.scenes and data.regions are for images, and these are volumes. Remove them.")
        if source.kind == self:
            return source
        return replace(source, images=Blocks(source.images, source.data), problems=Problems())

    def opened_to_score(self, source: Source) -> Source:
        return self.opened(source) if source.data.scenes is None and are_large(source) else source

    def read_labels(self, labels: LabelFormat, images: ImageSet, problems: Problems) -> Labels:
        return labels.read_regions(images.whole, problems, cast(Blocks, images).regions)

    def divided(
        self, images: ImageSet, cases: dict[str, Entry], drawn: dict[str, ImageLabels], labels: Labels
    ) -> tuple[dict[str, Entry], dict[str, ImageLabels]]:
        return in_blocks(cast(Blocks, images), cases, drawn, labels)

    def entry_from(self, line: dict[str, Any]) -> Entry:
        return Block.from_dict(line)

    def planner(self) -> "Planner[Any]":
        from cloudseg.kinds.scene.planner import ScenePlanner

        return ScenePlanner()

    def cache_for(self, cache: CacheConfig) -> CacheConfig:
        if cache.format not in ("memmap", "auto"):
            raise CloudsegError(f"Scenes are trained on from a mapped store. Remove cache.format={cache.format}.")
        return replace(cache, format="memmap")

    def store_type(self, cache: CacheConfig) -> type[DiskStore]:
        return SceneStore

    def assign_folds(self, config: Config, layout: Layout, catalog: Catalog, traces: Traces) -> Assignment:
        return assign_blocks(config, layout, catalog, traces)

    def grouped(self, catalog: Catalog, cases: Catalog) -> Catalog:
        return catalog.without_groups if len(cases.members) < _ENOUGH_SCENES else with_groups_of(cases, catalog)

    def training_items(self, config: Config, store: Store) -> Store:
        """Blocks that have been given other labels are no longer one piece, and are taken as images."""
        if not isinstance(store.without_subsets()[0], SceneStore):
            return super().training_items(config, store)
        is_fixed = bool(config.backbone.stored)
        return SceneWindows(store, config.tiles, config.data.skip_blank, config.trainer.with_mask, is_fixed)

    def shares(self, rows: np.ndarray, ranks: int) -> list[np.ndarray]:
        """Each rank's blocks lie together, since neighbours share tiles."""
        return np.array_split(rows, ranks)

    def typical_rows(self, store: Store, count: int) -> np.ndarray:
        """A blank block would take no time."""
        return np.argsort(~store.has_mask(), kind="stable")[store.has_mask().sum() // 2 :][:1]

    def entries_like(self, catalog: Catalog, sizes: Sequence[Size]) -> int:
        return math.ceil(sum(map(math.prod, sizes)) / np.mean([math.prod(entry.size) for entry in catalog.entries]))

    def fit_rule(
        self, counts: ThresholdCounts, metric: Metric, family: RuleFamily, caution: float, at_least_one: bool
    ) -> Rule:
        return fit_on_blocks(counts, metric, family, caution)

    def pooled(self, metric: Metric, catalog: Catalog, areas: Areas, points: np.ndarray) -> np.ndarray:
        scenes = np.empty(len(catalog), int)
        for number, rows in enumerate(catalog.cases.values()):
            scenes[rows] = number
        return shared_out(metric, tallies_of(metric, areas, points), scenes)

    def predictor(self, backend: "Backend", config: Config, target: Target, find_black: bool) -> "Predictor":
        from cloudseg.kinds.scene.predictor import BlockPredictor

        return BlockPredictor(backend, config.tiles, find_black, config.data.skip_blank)

    def for_each_entry(
        self,
        segmenter: "Segmenter",
        images: ImageSet,
        catalog: Catalog,
        score_case: Callable[[int, Evidence], T],
        skip: Callable[[int, CloudsegError], None],
    ) -> Iterator[T]:
        """Each scene is predicted in one sweep, and is scored block by block."""
        for name, rows in catalog.cases.items():
            boxes = [each.region.box for each in blocks_of(catalog.take(rows))]
            try:
                yield from list(map(score_case, rows, segmenter.bands(images.whole.to_predict(name)).boxes(boxes)))
            except BadImage as error:
                skip(rows[0], error)

    def scoring_size(self, wanted: Size | None) -> None:
        """Blocks are scored as they are."""

    def describe(self, catalog: Catalog) -> list[str]:
        sizes = [show_size(catalog.entries[rows[0]].case_size) for rows in catalog.cases.values()]
        return [f"{counted(len(sizes), 'scene')}, in {counted(len(catalog), 'block')}: {some(sizes)}"]


KIND = Scenes()
