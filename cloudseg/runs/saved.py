"""A SavedModel: what prediction needs of one or more finished runs, in their folders or in a pack."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cloudseg.config.schema import Config
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.formats.overlays import Colour, colours_of
from cloudseg.data.formats.reading import Reading
from cloudseg.data.groups.traces import Traces
from cloudseg.data.inspection.profile import ImageProfile
from cloudseg.runs.fold import Fold
from cloudseg.runs.fold_folder import FoldFolder
from cloudseg.runs.folder import RunFolder
from cloudseg.runs.look import held_out_look
from cloudseg.runs.seen import all_seen
from cloudseg.scoring.look import Look
from cloudseg.scoring.rule import Rule

if TYPE_CHECKING:
    from cloudseg.kinds.base import Kind


class FoldWeights(NamedTuple):
    trained: Path
    stored: Path | None
    """The weights of the fold's stored layers, if it has any."""


class Graph(NamedTuple):
    """An ONNX file, which gives the mean probabilities of some folds."""

    file: Path
    folds: int
    flips: Sequence[int]
    """The flips of the image that it is to be run on. Flips of stored layers are inside the graph."""
    int8: Path | None = None
    """The same graph in int8, if it has been shown to stand that."""


@dataclass(frozen=True)
class SavedMember:
    """One run's part. It has either weights or graphs."""

    path: Path
    """The run folder or the pack, for messages."""
    config: Config
    reading: Reading
    weights: list[FoldWeights]
    graphs: list[Graph]
    code_folder: Path
    code_digests: dict[str, str]
    """The hash of the user's own code in `code_folder`, by its import path."""
    mask_weight: int = 1
    presence_weight: int = 1
    profile: ImageProfile = field(default_factory=ImageProfile)
    seen: Callable[[], Traces | None] = lambda: None
    """Gives what it has learned from, unless it is a pack that does not say."""

    look: Callable[[], Look | None] = lambda: None
    """Gives what its predictions usually look like, if that is known."""

    @property
    def stack_size(self) -> int:
        return self.reading.kind.stack_size(self.config)

    @staticmethod
    def of(run: RunFolder, mask_weight: int = 1, presence_weight: int = 1) -> "SavedMember":
        """The final models of all the folds that the run has finished."""
        weights = [_verified(run, fold, run.fold(fold).final) for fold in run.finished]
        return replace(SavedMember.with_weights(run, weights), mask_weight=mask_weight, presence_weight=presence_weight)

    @staticmethod
    def without(run: RunFolder, fold: Fold) -> "SavedMember":
        """The run's model that has never seen the images of `fold`."""
        return SavedMember.with_weights(run, [_verified(run, fold, run.fold(fold))])

    @staticmethod
    def with_weights(run: RunFolder, weights: list[FoldWeights]) -> "SavedMember":
        profile = ImageProfile.of(run.catalog, run.config.data)
        code = run.code_folder, run.code_digests
        return SavedMember(
            run.path,
            run.config,
            run.catalog.reading,
            weights,
            [],
            *code,
            profile=profile,
            seen=partial(all_seen, run),
            look=partial(held_out_look, run),
        )


def _verified(run: RunFolder, fold: Fold, folder: FoldFolder) -> FoldWeights:
    weights = FoldWeights(folder.model, run.stored_weights(fold))
    for file in filter(None, weights):
        folder.verify(file)
    return weights


@dataclass(frozen=True)
class SavedModel:
    classes: list[str]
    members: list[SavedMember]
    rule: Rule
    order: str
    """The pixel order of its labels' RLE."""
    by_objects: bool = False
    """Whether its metric counts objects."""
    legend: dict[str, str] = field(default_factory=dict)
    """What each value meant in its labels, if those were mask files."""
    palette: dict[str, str] = field(default_factory=dict)
    categories: dict[str, str] = field(default_factory=dict)
    """These two are as in a Catalog."""
    slide: bool | None = None
    """Whether it is slid over larger images, if the user has said. Else `predict.slide` decides."""
    any_values: bool = False
    """Whether it predicts images whose values seem to be in another unit."""

    @staticmethod
    def of(catalog: Catalog, members: list[SavedMember], rule: Rule, by_objects: bool) -> "SavedModel":
        """The model of runs that were trained on `catalog`."""
        return SavedModel(
            catalog.classes,
            members,
            rule,
            catalog.order,
            by_objects,
            catalog.legend,
            catalog.palette,
            catalog.categories,
        )

    @property
    def config(self) -> Config:
        """The first member's, whose options hold for a blend."""
        return self.members[0].config

    @property
    def colours(self) -> list[Colour]:
        return colours_of(self.classes, self.legend, self.palette)

    @property
    def kind(self) -> "Kind":
        return self.members[0].reading.kind

    @property
    def target(self) -> Target:
        """What the model's outputs mean. Objects are kept apart if it was trained or scored on them."""
        return Target.of(self.config.task, self.classes, by_objects=self.by_objects)

    def on_backend(self, backend: str | None) -> "SavedModel":
        """This model under another `trainer.backend`, if one is given."""
        if backend is None:
            return self
        return replace(self, members=[replace(each, config=each.config.with_backend(backend)) for each in self.members])

    def with_spacing(self, spacing: str) -> "SavedModel":
        """This model, for cases whose pixels have this size unless their files give another."""

        def changed(config: Config) -> Config:
            return replace(config, data=replace(config.data, spacing=spacing, voxel_size=None))

        return replace(self, members=[replace(member, config=changed(member.config)) for member in self.members])

    def as_asked(self, backend: str | None = None, slide: bool | None = None, any_values: bool = False) -> "SavedModel":
        """This model under the options of `cloudseg.load`."""
        return replace(self.on_backend(backend), slide=slide, any_values=any_values)

    def on_any_machine(self, precision: str = "auto") -> "SavedModel":
        """This model, free to choose its device."""

        def freed(config: Config) -> Config:
            return replace(config, trainer=config.trainer.on_any_machine(precision))

        return replace(self, members=[replace(member, config=freed(member.config)) for member in self.members])
