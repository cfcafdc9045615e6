"""The methods of a Kind that need more than types. What they do here suits images, as in `base.py`."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from cloudseg.config.limits import AS_VOLUMES, Limit, enforce, no_effect
from cloudseg.config.schema import CacheConfig, Config, needs_volumes
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.entry import Entry
from cloudseg.data.finding.choice import training_labels
from cloudseg.data.finding.layout import Layout
from cloudseg.data.finding.search import Search
from cloudseg.data.groups.assignment import assign_cases
from cloudseg.data.groups.kin import Assignment
from cloudseg.data.groups.traces import Traces
from cloudseg.data.images.base import ImageSet, ToPredict
from cloudseg.data.labels.base import LabelFormat
from cloudseg.data.stores.disk import FORMATS, DiskStore
from cloudseg.kinds.base import Kind, T
from cloudseg.scoring.base import Metric
from cloudseg.scoring.caution import with_clear_gains
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.families import RuleFamily
from cloudseg.scoring.rule import Rule, fit
from cloudseg.system.errors import CloudsegError
from cloudseg.system.progress import progress

if TYPE_CHECKING:
    from cloudseg.inference.cases import CaseFiles
    from cloudseg.inference.predictor import Backend, Predictor
    from cloudseg.inference.segmenter import Segmenter
    from cloudseg.planning.planner import Planner
    from cloudseg.runs.saved import SavedModel

OF_TWO_AXES = (
    Limit("resize", "is a voxel's size, and these are images", AS_VOLUMES, lambda config: config.tier.voxel),
    Limit("tiles.size", "has three axes, and these are images", AS_VOLUMES, lambda config: config.tiles.axes == 3),
    no_effect("slices.axes slices.neighbours slices.empty data.voxel_size", f"on images. {AS_VOLUMES}"),
)
"""The limits that images and scenes share."""


class CommonKind(Kind):
    spacing_cure = (
        "Name a table's column and its unit with data.spacing=COLUMN:um, or give resize as HxW or as a scale, such "
        "as 0.5x."
    )

    def check_settings(self, config: Config) -> None:
        self.check_metric(config.metric)
        enforce(self.limits, config, config.typed)

    def check_metric(self, metric: str) -> None:
        if needs_volumes(metric):
            raise CloudsegError(f"The metric {metric} scores volumes, and these are images. {AS_VOLUMES}.")

    def labels_in(self, search: Search) -> LabelFormat | None:
        return training_labels(search)

    def entry_from(self, line: dict[str, Any]) -> Entry:
        return Entry.from_dict(line)

    def planner(self) -> "Planner[Any]":
        from cloudseg.planning.image_planner import ImagePlanner

        return ImagePlanner()

    def store_type(self, cache: CacheConfig) -> type[DiskStore]:
        return FORMATS[cache.format]

    def assign_folds(self, config: Config, layout: Layout, catalog: Catalog, traces: Traces) -> Assignment:
        return assign_cases(config, layout, catalog, traces)

    def fit_rule(
        self, counts: ThresholdCounts, metric: Metric, family: RuleFamily, caution: float, at_least_one: bool
    ) -> Rule:
        rule = fit(counts, metric, family, at_least_one)
        return with_clear_gains(rule, counts, metric, caution) if caution else rule

    def predictor(self, backend: "Backend", config: Config, find_black: bool) -> "Predictor":
        from cloudseg.inference.sliding import SlidingPredictor

        return SlidingPredictor(backend, config.tiles, find_black, config.data.skip_blank)

    def segmenter(self, model: "SavedModel", *fields: Any) -> "Segmenter":
        from cloudseg.inference.segmenter import Segmenter

        return Segmenter(*fields)

    def case_files(self) -> "CaseFiles":
        from cloudseg.inference.cases import CaseFiles

        return CaseFiles()

    def for_each_entry(
        self,
        segmenter: "Segmenter",
        images: ImageSet,
        catalog: Catalog,
        score_case: Callable[[int, Evidence], T],
        skip: Callable[[int, CloudsegError], None],
    ) -> Iterator[T]:
        results = segmenter.stream(ToPredict(images, catalog.ids), segmenter.blend.scoring_size, score_case, skip)
        return progress(results, len(catalog), "Evaluating")
