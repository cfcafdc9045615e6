"""A SavedModel: what prediction needs of one or more finished runs, in their folders or in a pack."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from cloudseg.config.schema import Config
from cloudseg.config.target import Target
from cloudseg.data.formats.reading import Reading
from cloudseg.runs.ensemble import Ensemble, check_whole
from cloudseg.runs.full import rule_of
from cloudseg.runs.run import Run
from cloudseg.scoring.rule import Rule
from cloudseg.system.errors import CloudsegError, some, warn


class FoldWeights(NamedTuple):
    trained: Path
    stored: Path | None
    """Those of its stored layers, if it has any."""


class Graph(NamedTuple):
    """An ONNX file, which gives the mean probabilities of some folds."""

    file: Path
    folds: int
    flips: Sequence[int]
    """The flips of the image that it is to be run on. Flips of stored layers are inside the graph."""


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

    @staticmethod
    def of(run: Run, mask_weight: int = 1, presence_weight: int = 1, folds: Sequence[int] = ()) -> "SavedMember":
        """The models of `folds`, or else of all that the run has finished. Their files are verified."""
        folds = folds or run.finished_folds
        weights = [FoldWeights(run.fold(fold).model, run.stored_weights(fold)) for fold in folds]
        for fold, files in zip(folds, weights):
            for file in filter(None, files):
                run.fold(fold).verify(file)
        reading = replace(run.catalog.reading, white_level=run.config.data.white_level)
        code = run.code_folder, run.code_digests
        return SavedMember(run.path, run.config, reading, weights, [], *code, mask_weight, presence_weight)


@dataclass(frozen=True)
class SavedModel:
    classes: list[str]
    members: list[SavedMember]
    rule: Rule
    order: str
    """The pixel order of its labels' RLE."""
    by_objects: bool = False
    """Whether its metric counts objects."""

    @property
    def config(self) -> Config:
        """The first member's, whose options hold for a blend."""
        return self.members[0].config

    @property
    def target(self) -> Target:
        """It keeps objects apart if it was trained or scored on them."""
        return Target.of(self.config.task, self.classes, by_objects=self.by_objects)

    def on_any_machine(self, precision: str = "auto") -> "SavedModel":
        """This model, free to choose its device."""

        def freed(config: Config) -> Config:
            return replace(config, trainer=config.trainer.on_any_machine(precision))

        return replace(self, members=[replace(member, config=freed(member.config)) for member in self.members])

    @staticmethod
    def of(ensemble: Ensemble) -> "SavedModel":
        members = [SavedMember.of(run, *weights) for run, weights in zip(ensemble.models, ensemble.weights)]
        catalog = ensemble.lead.catalog
        return SavedModel(catalog.classes, members, ensemble.rule, catalog.order, ensemble.by_objects)

    @staticmethod
    def alone(run: Run) -> "SavedModel":
        """One run's model. For `fold=full`, it needs nothing of the cross-validated run but the rule."""
        if not run.is_full:
            return SavedModel.of(Ensemble([run]))
        check_whole(run)
        kept = rule_of(run)
        return SavedModel(run.catalog.classes, [SavedMember.of(run)], kept.rule, run.catalog.order, kept.by_objects)

    @staticmethod
    def mean_of(models: Sequence["SavedModel"]) -> "SavedModel":
        """A blend of models whose out-of-fold predictions are not at hand. Its rule is the mean of theirs."""
        first = models[0]
        if len(models) == 1:
            return first
        for other in models[1:]:
            if other.classes != first.classes:
                raise CloudsegError(
                    f"Cannot blend {first.members[0].path} and {other.members[0].path}: their classes differ "
                    f"({some(first.classes)} and {some(other.classes)}). Load them one at a time."
                )
            if not other.target.has_task_of(first.target):
                raise CloudsegError(
                    f"Cannot blend {first.members[0].path} and {other.members[0].path}: their tasks differ "
                    f"({first.config.task} and {other.config.task}). Load them one at a time."
                )
        warn(
            "These models share no out-of-fold predictions to fit a rule on, so their rules are averaged. For a fitted "
            "one, give runs with the same data and folds, or pack such runs together."
        )
        if len({model.rule.family.name for model in models}) > 1:
            warn("These models differ in rule.relative. Only the rules of the first one's kind are averaged.")
        members = [member for model in models for member in model.members]
        return replace(first, members=members, rule=Rule.mean_of([model.rule for model in models]))
