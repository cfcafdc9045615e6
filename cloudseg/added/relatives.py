"""Finding, among images that a model is scored on, the copies of those that it has learned from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cloudseg.added.copies import THUMBNAIL, detail, find_copies
from cloudseg.added.labelled import Labelled
from cloudseg.added.seen import Seen, other_seen, own_seen
from cloudseg.data.related.names import original_name
from cloudseg.data.stores.live import resized
from cloudseg.geometry.resize import METHODS, Tier
from cloudseg.geometry.tiles import WHOLE
from cloudseg.runs.folder import RunFolder
from cloudseg.system.errors import counted, some, warn
from cloudseg.system.threads import sparing_map


def warn_of_copies(runs: Sequence[RunFolder], labelled: Labelled, scored: Sequence[str]) -> None:
    """A run keeps the names and thumbnails of what it saw. Those show Roboflow's versions, and plain copies."""
    folds = [(run, fold) for run in runs for fold in run.finished]
    seen = Seen.join(
        [each for run, fold in folds for each in (own_seen(run, run.unseen_by(fold)), other_seen(run, fold))]
    )
    firsts = {entry.digest: row for row, entry in enumerate(seen.entries)}
    wanted = set(scored)
    catalog = labelled.catalog.take(
        row for row, entry in enumerate(labelled.catalog.entries) if entry.id in wanted and entry.digest not in firsts
    )
    if not (firsts and catalog.entries) or catalog.has_scenes or any(run.catalog.has_scenes for run in runs):
        return
    size = THUMBNAIL, THUMBNAIL

    def thumbnail(row: int) -> np.ndarray:
        entry = catalog.entries[row]
        pixels = labelled.images.read(entry.id, WHOLE, METHODS["dct"].reduction(entry.size, (256, 256)))
        return np.asarray(resized(entry.middle(pixels, Tier()), size, Tier(size)).mean(axis=2))

    ungrouped = [replace(seen.entries[row], group=None) for row in firsts.values()]
    ours = detail(sparing_map(thumbnail, range(len(catalog)), catalog.most_voxels))
    copied = set[int]().union(*find_copies(ungrouped, detail(seen.thumbnails[list(firsts.values())]), catalog, ours))
    originals = set(filter(None, (original_name(entry.id) for entry in ungrouped)))
    if names := [name for row, name in enumerate(catalog.ids) if row in copied or original_name(name) in originals]:
        warn(
            f"The model was trained on copies of {len(names):,} of these {counted(len(scored), 'image')} "
            f"({some(names, 3)}), so the score is too high. Choose images that it has not seen."
        )
