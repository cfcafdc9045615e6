"""The Kind: what differs between images, volumes and scenes. It is chosen once, as the data opens.

A source, a catalog and a saved model each have a `kind`. The methods come in the order of the job. What prediction
and planning need is imported when it is asked for, since preparing and scoring start sooner without it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from cloudseg.config.data_schema import NO_TEST
from cloudseg.config.limits import AS_VOLUMES, Limit, enforce, no_effect
from cloudseg.config.schema import CacheConfig, Config, needs_volumes
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.entry import Entry
from cloudseg.data.cases.problems import Problems
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.files.split_names import TEST, split_of_name
from cloudseg.data.finding.choice import training_labels
from cloudseg.data.finding.layout import Layout
from cloudseg.data.finding.search import Search
from cloudseg.data.formats.reading import Reading
from cloudseg.data.groups.assignment import assign_cases
from cloudseg.data.groups.kin import Assignment
from cloudseg.data.groups.traces import Traces
from cloudseg.data.images.base import ImageSet, ToPredict
from cloudseg.data.inspection.profile import ImageProfile
from cloudseg.data.labels.base import ImageLabels, LabelFormat, Labels
from cloudseg.data.sources.source import Source
from cloudseg.data.stores.disk import FORMATS, DiskStore
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import Size
from cloudseg.geometry.tiles import lattice_of
from cloudseg.scoring.base import Areas, Metric
from cloudseg.scoring.caution import with_clear_gains
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.families import RuleFamily
from cloudseg.scoring.rule import Rule, fit
from cloudseg.scoring.scorer import CaseScore
from cloudseg.scoring.steps import Step
from cloudseg.system.errors import CloudsegError
from cloudseg.system.progress import progress

if TYPE_CHECKING:
    from cloudseg.inference.cases import CaseFiles
    from cloudseg.inference.predictor import Backend, Predictor
    from cloudseg.inference.segmenter import Segmenter
    from cloudseg.planning.planner import Planner
    from cloudseg.runs.saved import SavedModel
    from cloudseg.submission.paired.tables import PairedTables

T = TypeVar("T")
OF_TWO_AXES = (
    Limit("resize", "is a voxel's size, and these are images", AS_VOLUMES, lambda config: config.tier.voxel),
    Limit("tiles.size", "has three axes, and these are images", AS_VOLUMES, lambda config: config.tiles.axes == 3),
    Limit("model.arch", "is a 3-D network, and these are images", AS_VOLUMES, lambda config: config.model.is_3d),
    no_effect("slices.axes slices.neighbours slices.empty slices.scout data.voxel_size", f"on images. {AS_VOLUMES}"),
)
"""The limits that images and scenes share."""


@dataclass(frozen=True)
class Kind(ABC):
    """The base class of kinds. A kind has no state. What a method does here suits images."""

    name: ClassVar[str]
    """What messages call one case."""
    noun: ClassVar[str]
    """What they call one entry of a catalog."""
    item_noun: ClassVar[str] = "image"
    """What they call the network's input, unless that is a tile."""
    pixel_noun: ClassVar[str] = "pixel"
    axes: ClassVar[int] = 2
    is_large: ClassVar[bool] = False
    """Whether one case takes so long to decode that it is read just once, and is predicted from its own files."""
    scores_whole_cases: ClassVar[bool] = True
    """Whether an entry that is scored is all of a case that is predicted."""
    requirements: ClassVar[Sequence[str]] = ()
    """The packages that reading it needs, and that Kaggle lacks."""

    # Which settings apply

    limits: ClassVar[Sequence[Limit]] = ()
    refusals: ClassVar[Mapping[str, str]] = {}
    """The commands that do not take it, each with its message."""
    spacing_cure: ClassVar[str] = (
        "Type it as data.spacing=0.5um, name a table's column as data.spacing=COLUMN:um, or give resize as HxW or as a "
        "scale, such as 0.5x."
    )
    """How to give a spacing that the files lack."""
    lone_case_cure: ClassVar[str] = ""
    """How to hold something out of a single case, if that can be done."""

    def check_settings(self, config: Config) -> None:
        self.check_metric(config.metric)
        enforce(self.limits, config, config.typed)
        if config.tiles.mode != "none":  # Random crops need the step only to predict, which is too late to refuse it.
            lattice_of(config.tiles.window, config.tiles.window, config.tiles.step)

    def check_metric(self, metric: str) -> None:
        if needs_volumes(metric):
            raise CloudsegError(f"The metric {metric} scores volumes, and these are images. {AS_VOLUMES}.")

    def check_command(self, command: str) -> None:
        if command in self.refusals:
            raise CloudsegError(self.refusals[command])

    # Opening the data. Each kind is asked these first three in turn, and may claim the data.

    def found_labels(
        self, search: Search, found: LabelFormat | CloudsegError | None
    ) -> LabelFormat | CloudsegError | None:
        """The labels in a download, given what the kinds before this one have found."""
        return found

    def claimed_labels(self, labels: LabelFormat, reading: Reading | None) -> LabelFormat:
        """These labels as this kind's, if the settings or a model's `reading` ask for that."""
        return labels

    def claims(self, source: Source, tiled: bool) -> bool:
        """Whether a source is to be `opened` as this kind. `tiled` is whether it will be trained on in tiles."""
        return False

    def opened(self, source: Source) -> Source:
        return source

    def opened_to_score(self, source: Source) -> Source:
        """Another data set, as a model of this kind is scored on it."""
        return source

    def labels_in(self, search: Search) -> LabelFormat | None:
        """The labels of this kind in another split."""
        return training_labels(search)

    def has_test_cases(self, layout: Layout) -> bool:
        """Whether it finds test cases outside the usual folders."""
        return False

    def open_test(self, layout: Layout, hashes: FileHashes, reading: Reading | None) -> ImageSet:
        return layout.open_test_files(hashes, reading)

    def read_labels(self, labels: LabelFormat, images: ImageSet, problems: Problems) -> Labels:
        return labels.read(images, problems)

    def divided(
        self, images: ImageSet, cases: dict[str, Entry], drawn: dict[str, ImageLabels], labels: Labels
    ) -> tuple[dict[str, Entry], dict[str, ImageLabels]]:
        """The entries of a catalog and their labels, from those of the whole cases."""
        return cases, drawn

    def entry_from(self, line: dict[str, Any]) -> Entry:
        """The inverse of `Entry.to_dict`."""
        return Entry.from_dict(line)

    def completed_profile(self, profile: ImageProfile, catalog: Catalog) -> ImageProfile:
        return profile

    # Planning

    def planner(self) -> "Planner[Any]":
        from cloudseg.planning.image_planner import ImagePlanner

        return ImagePlanner()

    # Stores, folds, and the items that a network trains on

    def cache_for(self, cache: CacheConfig) -> CacheConfig:
        return cache

    def store_type(self, cache: CacheConfig) -> type[DiskStore]:
        return FORMATS[cache.format]

    def check_store(self, store: Store) -> None:  # noqa: B027
        """Refuse a store that it cannot be trained on from."""

    def assign_folds(self, config: Config, layout: Layout, catalog: Catalog, traces: Traces) -> Assignment:
        return assign_cases(config, layout, catalog, traces)

    def grouped(self, catalog: Catalog, cases: Catalog) -> Catalog:
        """A catalog that is only scored, under the groups that its whole `cases` have been given."""
        return cases

    def training_items(self, config: Config, store: Store) -> Store:
        """What the loader makes batches of. They are cut after the folds are split, so that none is on both sides."""
        tiles = config.tiles
        if tiles.mode == "random":
            return store.crops(tiles.window, tiles.per_image, config.trainer.with_mask)
        return store.tiles(tiles.window, tiles.step) if tiles.mode == "grid" else store

    def all_items(self, config: Config, store: Store) -> Store:
        """Under `backbone.stored`: every item that any fold may train on. They keep their order in each epoch."""
        return self.training_items(config, store)

    def slices(self, store: Store, *arguments: Any) -> Store:
        """`Store.slices`."""
        raise CloudsegError("This store holds images. For folders of slices, prepare it with volumes=True.")

    def stack_size(self, config: Config) -> int:
        """How many frames or slices the network sees at once, as its channels."""
        return config.data.frames

    # Scoring

    def shares(self, rows: np.ndarray, ranks: int) -> list[np.ndarray]:
        """The held-out entries that each rank predicts."""
        return [rows[rank::ranks] for rank in range(ranks)]

    def typical_rows(self, store: Store, count: int) -> np.ndarray:
        """Up to so many entries whose prediction takes the usual time."""
        return np.argsort([np.prod(entry.size) for entry in store.catalog.entries])[(len(store) - count) // 2 :][:count]

    def test_passes(self, config: Config) -> int:
        """How often a run predicts its test cases. `data.test` is scored from the submission's pass where it can be."""
        data, submits = config.data, config.predict.submit
        if not data.test or data.test == NO_TEST:
            return int(submits)
        is_shared = self.scores_whole_cases and data.frames == 1 and split_of_name(data.test) == TEST
        return 2 if submits and not is_shared else 1

    def entries_like(self, catalog: Catalog, sizes: Sequence[Size]) -> int:
        """How many of a catalog's entries take as long to predict as cases of these sizes."""
        return len(sizes)

    def rule_family(self, catalog: Catalog, steps: Sequence[Step], metric: str) -> RuleFamily:
        return catalog.target.task.rule_family(catalog, steps)

    def stored_family(self, content: dict[str, Any]) -> RuleFamily | None:
        """The inverse of `RuleFamily.to_dict`, if the family is this kind's own."""
        return None

    def fit_rule(
        self, counts: ThresholdCounts, metric: Metric, family: RuleFamily, caution: float, at_least_one: bool
    ) -> Rule:
        rule = fit(counts, metric, family, at_least_one)
        return with_clear_gains(rule, counts, metric, caution) if caution else rule

    def pooled(self, metric: Metric, catalog: Catalog, areas: Areas, points: np.ndarray) -> np.ndarray:
        """Each entry's part in the points of its case, from the points that it has by itself."""
        return points

    def pixel_sizes(self, catalog: Catalog) -> tuple[str, np.ndarray]:
        """The unit in which masks are measured, and how much of that one pixel of each entry is."""
        return f"{self.pixel_noun}s", np.ones(len(catalog))

    def scored_masks(self, classes: Sequence[str], areas: Areas) -> np.ndarray:
        """(entries, classes) booleans: the masks that count in an entry's own Dice."""
        return np.ones(areas.true.shape, bool)

    def scores_of_folders(
        self, folder: Path, truth: Path, metric: Metric, settings: dict[str, Any]
    ) -> list[CaseScore] | None:
        """For `cloudseg score`, if the folders hold label files that only this kind reads."""
        return None

    def scores_of_tables(self, tables: "PairedTables", metric: Metric) -> list[CaseScore] | None:
        """Likewise, if the metric joins the rows of tables into cases of this kind."""
        return None

    # Predicting

    def predictor(self, backend: "Backend", config: Config, target: Target, find_black: bool) -> "Predictor":
        from cloudseg.inference.sliding import SlidingPredictor

        return SlidingPredictor(backend, config.tiles, find_black, config.data.skip_blank)

    def segmenter(self, model: "SavedModel", *fields: Any) -> "Segmenter":
        """A Segmenter with these fields, which takes cases of this kind."""
        from cloudseg.inference.segmenter import Segmenter

        return Segmenter(*fields)

    def case_files(self) -> "CaseFiles":
        """How `predict` finds its cases, and writes their masks."""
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
        """`score_case(row, evidence)` for each entry, predicted from its files. `skip` hears of bad ones."""
        results = segmenter.stream(ToPredict(images, catalog.ids), segmenter.blend.scoring_size, score_case, skip)
        return progress(results, len(catalog), "Evaluating")

    def scoring_size(self, wanted: Size | None) -> Size | None:
        """The size that its entries are scored at, under a model whose `data.submission_size` is `wanted`."""
        return wanted

    # Showing

    pictures_across: ClassVar[int] = 4
    """On a contact sheet."""

    @abstractmethod
    def describe(self, catalog: Catalog) -> list[str]:
        """What `inspect` says of the sizes."""

    def picture(self, catalog: Catalog, row: int, pixels: np.ndarray) -> np.ndarray:
        """(H, W, channels) to show, from an entry's pixels at any tier."""
        return pixels

    def picture_size(self, catalog: Catalog, row: int) -> Size:
        return catalog.entries[row].size

    def pictured(self, catalog: Catalog, row: int, masks: np.ndarray, names: Sequence[str] = ()) -> np.ndarray:
        """The masks that go with `picture`. They are those of the classes, unless they have other `names`."""
        return masks
