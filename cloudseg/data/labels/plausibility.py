"""Checks that labels were read as they were meant.

At the wrong size, RLE decodes into stripes with no error. In a true mask, most runs have a neighbour that starts one
line further on. So the runs themselves tell the line length that they were written for.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import BACKGROUND
from cloudseg.config.questions import ask
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.packed import EMPTY_RLE, unpack
from cloudseg.data.labels.base import ImageLabels
from cloudseg.geometry import rle
from cloudseg.geometry.resize import show_size
from cloudseg.system.errors import CloudsegError
from cloudseg.system.sampling import spread

_MASKS = 200
_RUNS_TO_WARN = 20
_RUNS_TO_REFUSE = 200
_EVERYWHERE = 0.8
_UNLABELLED = 0.9
_EMPTY = "Every mask is empty, so there is nothing to learn or to score. Check the labels, and data.values."


def _aligned(starts: Sequence[np.ndarray], length: int) -> float:
    """The share of runs that have another starting within two pixels of `length` further on."""
    hits = sum(
        np.count_nonzero(np.searchsorted(s, s + length + 2, "right") > np.searchsorted(s, s + length - 2))
        for s in starts
    )
    return hits / sum(map(len, starts))


def line_length(masks: Sequence[np.ndarray]) -> int | None:
    """The length of a column (or row) that these edges were written for, if they show it clearly."""
    starts = [edges[::2] for edges in masks if len(edges)]
    steps = np.concatenate([[], *map(np.diff, starts)])
    if len(steps) < _RUNS_TO_WARN:
        return None
    values, counts = np.unique(steps, return_counts=True)
    found = int(values[counts.argmax()])
    return found if found >= 16 and _aligned(starts, found) >= 0.6 else None


def misfit_warning(images: Iterable[ImageLabels], order: str, table: object, data: DataConfig) -> str | None:
    """Stops if the masks look misread. It only warns if the setting was given, or if there are few runs to judge."""
    labelled = [image for image in images if set(image.masks.values()) - {EMPTY_RLE}]
    if not labelled:
        return None
    size = Counter(image.size for image in labelled).most_common(1)[0][0]
    packed = [each for image in labelled if image.size == size for each in image.masks.values() if each != EMPTY_RLE]
    masks = [unpack(each) for each in packed[:: max(1, len(packed) // _MASKS)]]
    starts = [edges[::2] for edges in masks]
    length, lines = size if order == "columns" else size[::-1]
    found = line_length(masks)
    if found is None or found == length:
        return None

    found_lines = round(found * lines / length)
    end = max(int(edges[-1]) for edges in masks)
    fits_a_copy = end > length * lines or end <= found * (found_lines + 1)
    # A size that is nearly right shears the masks: then they all lean the same way, which true ones do not.
    leaning = [np.median(np.diff(each)) == found for each in starts if len(each) > 1]
    striped = _aligned(starts, length) < 0.25 or (
        abs(found - length) <= 2 and sum(leaning) >= max(4, 0.8 * len(leaning))
    )
    if found == lines and striped:
        other = "rows" if order == "columns" else "columns"
        message = f"The masks of {table} look as if their runs go along {other}, not {order}."
        if data.order == "auto" and data.rle_form != "coco":
            raise ask(data, f"{message} Or they are truly such stripes.", {"order": other}, {"order": order})
        return f"{message} Check data.order."
    if not (striped or (length % found == 0 and fits_a_copy)):
        return None
    guess = show_size((found, found_lines) if order == "columns" else (found_lines, found))
    message = (
        f"The runs of {table} repeat every {found} pixels, so it looks made for images of about {guess}, not "
        f"{show_size(size)}. data.label_size is the size that the table was made for."
    )
    if sum(map(len, starts)) >= _RUNS_TO_REFUSE and not data.label_size:
        raise ask(data, message, {"label_size": guess})
    return message


def odd_labels(catalog: Catalog) -> list[str]:
    """Warnings of labels that are almost surely misread: no mask at all, or a class that is nearly everywhere."""
    if _is_empty(catalog):
        return [_EMPTY]
    return [f"{each} If it is really the background, data.values says so." for each in _everywhere(catalog)]


def refuse_odd_labels(catalog: Catalog, data: DataConfig) -> None:
    """Labels that would teach nothing, or the background in place of the object, are not trained on."""
    if _is_empty(catalog):
        raise CloudsegError(_EMPTY)
    legend = catalog.legend
    if data.values or data.legend:
        return
    if len(legend) == 2 and (found := _everywhere(catalog)):
        turned = dict(zip(legend, reversed(legend.values())))
        raise ask(data, f"{found[0]} The masks may be inverted.", {"values": turned}, {"values": legend})
    value, name = next(reversed(legend.items()), ("", ""))
    if len(legend) > 2 and value == name and (share := _usual_share(catalog, name)) > _UNLABELLED:
        cause = (
            f"The value {value} covers {share:.0%} of a usual {catalog.noun}. It may mark what nobody has labelled, "
            "as it does round scribbles, or be the background."
        )
        ignoring = {"ignore": [*data.ignore, value] if data.ignore else value}
        raise ask(data, cause, ignoring, {"values": legend | {value: BACKGROUND}}, {"values": legend})


def _usual_share(catalog: Catalog, name: str) -> float:
    label = catalog.classes.index(name)
    entries = spread(_labelled(catalog).entries, _MASKS)
    return float(
        np.median([rle.area(unpack(each.rles.get(label, EMPTY_RLE))) / math.prod(each.label_size) for each in entries])
    )


def _labelled(catalog: Catalog) -> Catalog:
    return catalog.take(index for index, entry in enumerate(catalog.entries) if entry.labelled)


def _is_empty(catalog: Catalog) -> bool:
    labelled = _labelled(catalog)
    return bool(labelled.entries) and not labelled.presence.any()


def _everywhere(catalog: Catalog) -> list[str]:
    labelled = _labelled(catalog)
    few = labelled.take(range(0, len(labelled), max(1, len(labelled) // _MASKS)))
    return [
        f"The class '{name}' covers {share:.0%} of all pixels."
        for name, share in zip(catalog.classes, few.shares)
        if share > _EVERYWHERE and name != BACKGROUND and not catalog.target.task.exclusive
    ]
