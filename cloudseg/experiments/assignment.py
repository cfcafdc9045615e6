"""Which fold each of an arm's images is in: by a split, by the user's table, or dealt out with groups kept whole."""

from typing import NamedTuple

import numpy as np

from cloudseg.config.schema import Config
from cloudseg.data.catalog import Catalog
from cloudseg.data.folds import grouped_by, make_folds, read_folds, validation_folds, warn_of_split_groups
from cloudseg.data.layout import Layout
from cloudseg.data.related.groups import name_leaks, with_found_groups
from cloudseg.data.related.search import related_in_a_sample, related_in_all
from cloudseg.data.source import Source
from cloudseg.data.stores.store import Store
from cloudseg.runs.fold import Fold, chosen_folds

_COMPARED = 400
"""How many images are searched for copies where that is only for a warning."""


class Assignment(NamedTuple):
    catalog: Catalog
    """The run's own, with the groups that shaped the folds."""
    grouped: Catalog
    """The same with every group that is known, though a user's folds may divide them."""
    folds: np.ndarray
    chosen: list[Fold]
    """The folds that were asked for."""


def assign_folds(config: Config, layout: Layout, source: Source, store: Store, compared: int = _COMPARED) -> Assignment:
    data, cache = config.data, config.cache.folder
    grouped = grouped_by(data.group_pattern, store.catalog)
    if data.groups == "auto":
        grouped = with_found_groups(grouped, related_in_all(grouped, source.images, config.folds, cache), config.folds)
    catalog = store.catalog if layout.folds_file else grouped
    if data.validation:
        folds = validation_folds(data.validation, set(layout.splits.members(data.validation, catalog.ids)), catalog)
    else:
        folds = read_folds(layout.folds_file, catalog) if layout.folds_file else make_folds(catalog, config.folds)
    warn_of_split_groups(grouped, folds)
    chosen = chosen_folds(config.fold, 1 if data.validation else int(folds.max()) + 1)
    held_out = np.any([fold.holds_out(folds) for fold in chosen], axis=0)
    if data.groups == "none" and "groups" not in data.typed and held_out.any():
        given = [f"data.{key}=null" for key in ("validation", "folds_file") if getattr(data, key)]
        cure = f"{' '.join([*given, 'data.groups=auto'])} makes folds that keep such images together."
        related = related_in_a_sample(store, config.folds, cache, compared)
        name_leaks(catalog, related, folds, held_out, "held-out image", cure)
    return Assignment(catalog, grouped, folds, chosen)
