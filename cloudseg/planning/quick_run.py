"""What the main run of a long command takes from the quick run before it."""

from cloudseg.config.overrides import spelt
from cloudseg.config.schema import Config
from cloudseg.planning.plan import Choice
from cloudseg.planning.views import Views
from cloudseg.runs.fold import chosen_folds
from cloudseg.runs.run import Run


def within(views: Views, quick: Config) -> Views:
    """The views, less those that the quick run left out. Stored layers cannot be turned, so they say nothing of it."""
    is_tried = {"hflip": True, "vflip": True, "turn": not quick.backbone.stored}
    names = [name for name in is_tried if is_tried[name] and getattr(views, name) and not getattr(quick.augment, name)]
    return views.without(names, "Flips and turns that the quick run left out stay out.") if names else views


def start_from(quick: Run, config: Config) -> Choice | None:
    """The setting by which a run goes on from the quick run's weights, if they fit it and hold out what it does.

    A head on stored layers is soon trained again, so it does not.
    """

    def network(each: Config) -> object:
        model, slices = each.model, each.slices
        return model.arch, model.args, each.backbone.name, each.task, slices.neighbours, each.folds

    folds = chosen_folds(config.fold, quick.fold_count)
    if config.backbone.stored or network(config) != network(quick.config):
        return None
    if not all(quick.folder.fold(each).is_complete for each in folds):
        return None
    return Choice([f"model.init_from={spelt(str(quick.path))}"], "Training goes on from the quick run's weights.")
