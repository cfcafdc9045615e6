"""Which of some labelled images a model has not seen: neither they nor a relative of theirs was trained on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from cloudseg.added.labelled import Labelled
from cloudseg.data.groups.search import related_between
from cloudseg.data.groups.traces import Traces, traces_of
from cloudseg.runs.saved import SavedModel
from cloudseg.system.errors import CloudsegError


class Unseen(NamedTuple):
    is_seen: np.ndarray
    """For each entry of the catalog."""
    example: str
    """Of one image that was seen, and why."""


def unseen_by(model: SavedModel, labelled: Labelled, cache: Path) -> Unseen:
    images, catalog, data = labelled
    records = [member.seen() for member in model.members]
    if unknown := [member.path for member, record in zip(model.members, records) if record is None]:
        raise CloudsegError(
            f"{unknown[0]} does not say which images it was trained on. Pack its runs again, or if you know these to "
            "be new to it, add --include-seen (or include_seen=True)."
        )
    seen = Traces.join([])
    for record in filter(None, records):
        seen = Traces.join([seen, record.without(seen).grouped_by(data.group_pattern)])
    ours = traces_of(catalog, images, data, cache)
    found = related_between(ours, seen, cache, data.groups)
    examples = (
        f"{name} and {f'the training image {seen.ids[row]}' if seen.ids[row] else 'a training image'} {reason}"
        for name, relatives in zip(ours.ids, found)
        for row, reason in relatives.items()
    )
    return Unseen(np.array(list(map(bool, found)), bool), next(examples, ""))
