"""The SavedModel of one run, of an ensemble, or of models that have no out-of-fold predictions in common."""

from collections.abc import Sequence
from dataclasses import replace

from cloudseg.blending.ensemble import Ensemble, check_whole
from cloudseg.runs.run import Run
from cloudseg.runs.saved import SavedMember, SavedModel
from cloudseg.scoring.rule import Rule
from cloudseg.system.errors import CloudsegError, some, warn


def model_of_ensemble(ensemble: Ensemble) -> SavedModel:
    members = [SavedMember.of(run.folder, *weights) for run, weights in zip(ensemble.models, ensemble.weights)]
    return SavedModel.of(ensemble.lead.catalog, members, ensemble.rule, ensemble.by_objects)


def model_of_run(run: Run) -> SavedModel:
    """One run's model. A run that keeps a borrowed rule needs nothing else of the run that it is from."""
    if not (kept := run.kept_rule):
        return model_of_ensemble(Ensemble([run]))
    check_whole(run)
    return SavedModel.of(run.catalog, [SavedMember.of(run.folder)], kept.rule, kept.by_objects)


def mean_of_models(models: Sequence[SavedModel]) -> SavedModel:
    """A blend of models whose out-of-fold predictions are not at hand. Its rule is the mean of theirs."""
    first = models[0]
    if len(models) == 1:
        return first
    for other in models[1:]:
        if other.kind.axes != first.kind.axes:
            raise CloudsegError(
                f"Cannot blend {first.members[0].path} and {other.members[0].path}: one takes {first.kind.name}s, "
                f"and the other {other.kind.name}s. Load them one at a time."
            )
        if other.classes != first.classes:
            raise CloudsegError(
                f"Cannot blend {first.members[0].path} and {other.members[0].path}: their classes differ "
                f"({some(first.classes)} and {some(other.classes)}). Load them one at a time."
            )
        if other.target.task != first.target.task:
            raise CloudsegError(
                f"Cannot blend {first.members[0].path} and {other.members[0].path}: their tasks differ "
                f"({first.config.task} and {other.config.task}). Load them one at a time."
            )
    warn(
        "These models share no out-of-fold predictions to fit a rule on, so their rules are averaged. For a fitted "
        "one, give runs with the same data and folds, or pack such runs together."
    )
    if len({model.rule.family.name for model in models}) > 1:
        warn("These models differ in the steps of their rules. Only the rules of the first one's kind are averaged.")
    members = [member for model in models for member in model.members]
    return replace(first, members=members, rule=Rule.mean_of([model.rule for model in models]))
