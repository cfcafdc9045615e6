"""What a run's predictions for its held-out images look like."""

from dataclasses import replace

import numpy as np

from cloudseg.runs.folder import RunFolder
from cloudseg.runs.validation import validation_of
from cloudseg.scoring.look import Look
from cloudseg.scoring.predictions import PredictionFile
from cloudseg.system.sampling import spread

_IMAGES = 24


def held_out_look(run: RunFolder) -> Look | None:
    """A run of `fold=full` takes that of its cross-validated run. Volumes and scenes have none, and need none."""
    source = validation_of(run).source
    if not source or run.catalog.kind.is_large:
        return None
    catalog, tier = source.catalog, replace(source.config, downsample="area").tier
    files = {fold.number: PredictionFile(source.fold(fold).predictions) for fold in source.finished}
    rows = [row for row, fold in enumerate(source.folds.tolist()) if fold in files and catalog.entries[row].rles]

    def maps(row: int) -> np.ndarray:
        entry = catalog.entries[row]
        found = files[int(source.folds[row])][row].restore(tier.method, entry.size, entry.size_at(tier))
        return found.maps[catalog.target.foreground]

    return Look.of(map(maps, spread(rows, _IMAGES)))
