"""Which fold each of an arm's images is in: by a split, by the user's table, or dealt out with groups kept whole."""

from typing import NamedTuple

import numpy as np

from cloudseg.config.schema import Config
from cloudseg.data.catalog import Catalog
from cloudseg.data.folds import grouped_by, make_folds, read_folds, validation_folds, warn_of_split_groups
from cloudseg.data.layout import Layout
from cloudseg.data.related.groups import name_leaks, with_found_groups
from cloudseg.data.related.search import related_in_a_sample, related_in_all
from cloudseg.data.scene_folds import region_folds, whole_scenes, with_groups_of, without_groups
from cloudseg.data.source import Source
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import show_size
from cloudseg.runs.fold import Fold, chosen_folds
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, counted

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
    if store.catalog.has_scenes:
        return _assign_blocks(config, layout, store.catalog)
    data, cache = config.data, config.cache.folder
    grouped = grouped_by(data.group_pattern, store.catalog)
    if data.groups == "auto":
        grouped = with_found_groups(grouped, related_in_all(grouped, source.images, config.folds, cache), config.folds)
    catalog = store.catalog if layout.folds_file else grouped
    folds = _folds_of(config, layout, catalog)
    warn_of_split_groups(grouped, folds)
    chosen = _chosen(config, folds)
    held_out = np.any([fold.holds_out(folds) for fold in chosen], axis=0)
    if data.groups == "none" and "groups" not in data.typed and held_out.any():
        given = [f"data.{key}=null" for key in ("validation", "folds_file") if getattr(data, key)]
        cure = f"{' '.join([*given, 'data.groups=auto'])} makes folds that keep such images together."
        related = related_in_a_sample(store, config.folds, cache, compared)
        name_leaks(catalog, related, folds, held_out, "image" if held_out.all() else "held-out image", cure)
    return Assignment(catalog, grouped, folds, chosen)


def _folds_of(config: Config, layout: Layout, catalog: Catalog) -> np.ndarray:
    if split := config.data.validation:
        return validation_folds(split, set(layout.splits.members(split, catalog.ids)), catalog)
    return read_folds(layout.folds_file, catalog) if layout.folds_file else make_folds(catalog, config.folds)


def _chosen(config: Config, folds: np.ndarray) -> list[Fold]:
    return chosen_folds(config.fold, 1 if config.data.validation else int(folds.max()) + 1)


def _assign_blocks(config: Config, layout: Layout, blocks: Catalog) -> Assignment:
    data = config.data
    scenes = grouped_by(data.group_pattern, whole_scenes(blocks))
    are_few = len(scenes.members) < config.folds and not (data.validation or layout.folds_file)
    if data.regions and data.validation:
        raise CloudsegError("data.regions=true and data.validation each say what is held out. Remove one of them.")
    if are_few if data.regions is None else data.regions:
        catalog = without_groups(blocks)
        folds = read_folds(layout.folds_file, catalog) if layout.folds_file else region_folds(catalog, config.folds)
        region = blocks.entries[0].region
        assert region
        say(
            f"Folds by region: {counted(len(blocks), 'block')} of about {show_size(region.core.size)} in "
            f"{counted(len(scenes), 'scene')}. Training keeps {counted(region.margin, 'pixel')} away from held-out "
            "blocks. The score is for other parts of these scenes; a new scene may score lower."
        )
    else:
        by_scene = _folds_of(config, layout, scenes)
        warn_of_split_groups(scenes, by_scene)
        folds = by_scene.repeat([len(rows) for rows in blocks.scenes.values()])
        catalog = with_groups_of(whole_scenes(blocks) if layout.folds_file else scenes, blocks)
    return Assignment(catalog, catalog, folds, _chosen(config, folds))
