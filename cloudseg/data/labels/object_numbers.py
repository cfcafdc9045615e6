"""Telling masks whose values number the objects from those whose values are classes."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence

from cloudseg.config.mask_values import OTHER
from cloudseg.config.questions import Offer

AS_ONE_CLASS: Offer = {"values": {OTHER: "object"}}
AS_OBJECTS: Offer = {"task": "instances"}
CAUSE = "look like object numbers, not classes."
OTHERWISE = "If they are classes, name them in data.classes."


def count_up(masks: Sequence[Collection[float]]) -> bool:
    """Whether each mask's values go from 1 to a number of its own. Classes may all be in most masks."""
    found = len(set().union(*masks))
    counting = all(max(each) == len(each) for each in masks) and 2 * Counter(map(len, masks))[found] <= len(masks)
    # Where most masks have one object, a number that is skipped here and there changes nothing.
    several = [each for each in masks if max(each) > 1]
    nearly = 2 * len(several) < len(masks) and sum(map(len, several)) > 0.9 * sum(map(max, several))
    return found > 3 and (counting or nearly)


def are_unshared(masks: Sequence[Collection[Hashable]]) -> bool:
    """Whether masks have several values each, and hardly any is in two of them."""
    return len(masks) > 2 and 2 * len(masks) <= len(set().union(*masks)) >= 0.9 * sum(map(len, masks))
