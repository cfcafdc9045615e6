"""The ways in which a label goes wrong. Each is a function that makes that mistake on purpose."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from cloudseg.comparison.labels.thumbnails import SmallLabel, dice
from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.cases.catalog import Catalog

Mistake = Callable[[SmallLabel, Sequence[SmallLabel], np.random.Generator], SmallLabel]
"""It takes a label, and those of some other images."""
MISSING, SHIFTED, ANOTHER_CLASS, ANOTHER_IMAGE = "missing", "shifted", "another class", "another image's"
_SHIFTS = (0.04, 0.3)
"""The least and the most, as shares of the image's side."""
_STILL_RIGHT = 0.85
"""A change that leaves the label with this Dice against its old self is no mistake."""


def _a_class_in(label: SmallLabel, random: np.random.Generator) -> int:
    """Larger classes are picked more often."""
    weights = np.sqrt(label.masks.reshape(len(label.masks), -1).sum(axis=1, dtype=float)) + 1e-9
    return int(random.choice(len(weights), p=weights / weights.sum()))


def _missing(label: SmallLabel, others: Sequence[SmallLabel], random: np.random.Generator) -> SmallLabel:
    """All the masks, or one class, or about half of a class's parts."""
    masks, chosen = label.masks.copy(), _a_class_in(label, random)
    parts, count = ndimage.label(masks[chosen])
    way = random.integers(3)
    masks[chosen] *= (random.random(count + 1) < 0.5)[parts] if way == 0 else 0
    return label._replace(masks=masks * np.float32(way != 1))


def _shifted(label: SmallLabel, others: Sequence[SmallLabel], random: np.random.Generator) -> SmallLabel:
    direction = random.normal(size=label.counted.ndim)
    shift = np.rint(direction / np.linalg.norm(direction) * random.uniform(*_SHIFTS) * label.counted.shape)
    fills_the_image = label.masks.sum(axis=0).mean() > 0.95 * label.counted.mean()
    edge = "nearest" if fills_the_image or random.random() < 0.5 else "constant"
    counted = ndimage.shift(label.counted, shift, order=0, mode="nearest")
    return SmallLabel(ndimage.shift(label.masks, (0, *shift), order=0, mode=edge), counted)


def _another_class(label: SmallLabel, others: Sequence[SmallLabel], random: np.random.Generator) -> SmallLabel:
    """One class is given another's name, or the two trade names."""
    masks, one = label.masks.copy(), _a_class_in(label, random)
    other = (one + int(random.integers(1, len(masks)))) % len(masks)
    if random.random() < 0.5:
        masks[[one, other]] = masks[[other, one]]
    else:
        masks[other], masks[one] = np.minimum(masks[other] + masks[one], 1), 0
    return label._replace(masks=masks)


def _another_image(label: SmallLabel, others: Sequence[SmallLabel], random: np.random.Generator) -> SmallLabel:
    """An empty label in its place is a missing one."""
    other = others[int(random.integers(len(others)))]
    return other if other.masks.any() else label


def mistakes_for(catalog: Catalog) -> dict[str, Mistake]:
    """Those that can be made with these classes."""
    named = [name for name in catalog.classes if name != BACKGROUND]
    possible = {
        MISSING: not catalog.target.task.exclusive or BACKGROUND in catalog.classes,
        SHIFTED: True,
        ANOTHER_CLASS: len(named) > 1,
        ANOTHER_IMAGE: True,
    }
    ways = _missing, _shifted, _another_class, _another_image
    return {name: way for (name, is_possible), way in zip(possible.items(), ways) if is_possible}


def is_changed(label: SmallLabel, planted: SmallLabel) -> bool:
    return dice(label.masks, planted.masks) < _STILL_RIGHT
