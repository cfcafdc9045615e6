"""Which flips and turns would change what a label means, as they do for a left and a right door."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, product

import cv2
import numpy as np

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.files.split_names import words_of
from cloudseg.data.formats.overlays import fitted
from cloudseg.system.sampling import spread

_OPPOSITES = {
    "hflip": [("left", "right"), ("l", "r"), ("lt", "rt"), ("lh", "rh"), ("lhs", "rhs"), ("west", "east")],
    "vflip": [("top", "bottom"), ("upper", "lower"), ("up", "down"), ("north", "south"), ("superior", "inferior")],
    "turn": [("horizontal", "vertical"), ("row", "column"), ("longitudinal", "transverse")],
}
_SIDE = 96
_IMAGES = 60
_LEAST_IMAGES = 6
_CONSISTENT = 0.9
_CLEAR = {"skew_x": 0.2, "skew_y": 0.2, "tilt": 0.25, "stretch": 0.4, "place_x": 0.03}
"""For each of `_shape_of`, the value from which a mask clearly leans one way."""
_CHANGED_BY = {"hflip": ("skew_x", "tilt", "place_x"), "vflip": ("skew_y", "tilt"), "turn": ("stretch",)}


def unsafe_views(catalog: Catalog) -> dict[str, str]:
    """Those of `hflip`, `vflip` and `turn` that would make one class look like another, each with its reason."""
    names = [catalog.classes[label] for label in catalog.target.foreground]
    found = {}
    if len(names) > 1:
        found = _by_shape(catalog) if catalog.kind.axes == 2 else {}
        found |= {view: f"{a} and {b} are named as opposites" for view, (a, b) in _by_name(names)}
    if "hflip" in found:  # Upside down, a left hand is a right one too.
        found = {"vflip": found["hflip"]} | found
    return {"turn": next(iter(found.values()))} | found if found else found


def _by_name(names: Sequence[str]) -> Iterator[tuple[str, tuple[str, str]]]:
    by_words = {words_of(name): name for name in names}
    for view, pairs in _OPPOSITES.items():
        for (words, name), (one, other) in product(by_words.items(), pairs):
            swapped = tuple(other if word == one else word for word in words)
            if swapped != words and swapped in by_words:
                yield view, (name, by_words[swapped])


def _by_shape(catalog: Catalog) -> dict[str, str]:
    """Two classes of about one size that lean opposite ways, in nearly every image, are each other's mirror image."""
    shapes = defaultdict(list)
    for row in spread(np.flatnonzero(catalog.has_mask).tolist(), _IMAGES):
        masks = catalog.masks(row, fitted(catalog.entries[row].size, min(_SIDE, max(catalog.entries[row].size))))
        for label in catalog.target.foreground:
            if cv2.countNonZero(masks[label]) > 12:
                shapes[label].append(_shape_of(masks[label]))
    shapes = defaultdict(list, {label: own for label, own in shapes.items() if len(own) >= _LEAST_IMAGES})
    leanings = {
        label: {name: _leaning([each[name] for each in own], _CLEAR[name]) for name in _CLEAR}
        for label, own in shapes.items()
    }
    areas = {label: np.median([each["area"] for each in own]) for label, own in shapes.items()}
    return {
        view: f"the masks of {catalog.classes[first]} and {catalog.classes[second]} mirror each other"
        for first, second in combinations(shapes, 2)
        if 0.5 < areas[first] / areas[second] < 2
        for view, measures in _CHANGED_BY.items()
        if any(leanings[first][name] * leanings[second][name] < 0 for name in measures)
    }


def _leaning(values: Sequence[float], clear: float) -> int:
    """1 or -1 if nearly all the values have that sign and most are clear of 0, and else 0."""
    middle = float(np.median(values))
    return (
        int(np.sign(middle)) if abs(middle) > clear and np.mean(np.multiply(values, middle) > 0) >= _CONSISTENT else 0
    )


def _shape_of(mask: np.ndarray) -> dict[str, float]:
    """Measures of a mask's largest part, each of which changes its sign under some flip or turn."""
    _, parts, stats, _ = cv2.connectedComponentsWithStats(mask)
    found = cv2.moments((parts == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()).view(np.uint8), True)
    area = found["m00"]
    across, down = (found[name] / area + 0.1 for name in ("mu20", "mu02"))
    return {
        "area": area / mask.size,
        "skew_x": found["mu30"] / area / across**1.5,
        "skew_y": found["mu03"] / area / down**1.5,
        "tilt": found["mu11"] / area / math.sqrt(across * down),
        "stretch": (across - down) / (across + down),
        "place_x": (found["m10"] / area + 0.5) / mask.shape[1] - 0.5,
    }
