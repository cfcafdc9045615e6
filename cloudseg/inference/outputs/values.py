"""The values that written masks and shapes have: those that the training labels had, wherever they had any."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from cloudseg.config.mask_values import BACKGROUND, IGNORE, ZERO, Value, is_number, number, parse_value
from cloudseg.runs.saved import SavedModel


def values_of_labels(model: SavedModel) -> dict[str, Value] | None:
    """A value for each class, for the background and for IGNORE. It is None if the labels had no such values."""
    target = model.target
    values: dict[str, Value] = {}
    for text, name in model.legend.items():
        if min(value := parse_value(text)) >= 0 and max(value) < 2**16 and all(each % 1 == 0 for each in value):
            values.setdefault(name, value)
    if not values.keys() & set(target.classes) - {BACKGROUND}:
        return None
    if ZERO not in values.values():
        values.setdefault(BACKGROUND, ZERO)
    unused = (
        number(each)
        for each in [*range(255, -1, -1), *range(2**16 - 1, 255, -1)]
        if number(each) not in values.values()
    )
    for name in [IGNORE, *target.classes, BACKGROUND]:  # A class that no mask had still needs a value.
        values[name] = values.get(name) or next(unused)
    return values


def as_table(values: Sequence[Value]) -> np.ndarray:
    """(values,) numbers or (values, 3) colours, in the narrowest type."""
    table = np.array(values, np.uint8 if np.max(values) < 256 else np.uint16)
    return table[:, 0] if all(map(is_number, values)) else table


def category_numbers(model: SavedModel, first: int) -> dict[int, str]:
    """The class of each number in the labels' own list, used or not. Without one, numbers go up from `first`."""
    classes = [name for name in model.classes if name != BACKGROUND]
    numbers = {int(text): name for text, name in model.categories.items()}
    if not numbers and first:  # The values of mask files serve as COCO's ids.
        numbers = {int(text): name for text, name in model.legend.items() if text.isdecimal() and name in classes}
        numbers = {} if list(numbers) == [255] else numbers
    spare = count(max(numbers, default=first - 1) + 1)
    return dict(sorted((numbers | {next(spare): name for name in classes if name not in numbers.values()}).items()))
