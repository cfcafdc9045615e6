"""Masks with a page or a plane for each class. The first may be the background, as it is in one-hot masks."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from cloudseg.config.mask_values import number
from cloudseg.data.cases.packed import unpack
from cloudseg.data.cases.problems import Problems
from cloudseg.data.formats.tables import plain
from cloudseg.data.labels.base import ImageLabels, Labels
from cloudseg.data.labels.mask_names import MaskNames
from cloudseg.data.labels.masks.meaning import BACKGROUND_NAMES
from cloudseg.geometry import rle
from cloudseg.system.errors import some


def as_pages(labels: Labels, names: MaskNames, problems: Problems) -> Labels:
    """The labels with their pages named, and without one that is just the rest of the others."""
    naming = names.of_pages(len(labels.classes))
    problems.warn(*naming.unused)
    classes = [naming.names.get(number(at), name) for at, name in enumerate(labels.classes)]
    parts = [part for image in labels.images.values() for part in image.blocks or [image]]
    is_named = plain(classes[0]) in BACKGROUND_NAMES
    is_the_rest = not (names.listed or naming.file) and all(map(_is_shared_out, parts)) and _first_is_largest(parts)
    if (is_named or is_the_rest) and not names.data.target.task.exclusive:
        classes = classes[:-1] if is_the_rest else classes[1:]
        for part in parts:
            part.masks = {label - 1: packed for label, packed in part.masks.items() if label}
            part.objects = {label - 1: packed for label, packed in part.objects.items() if label}
    first = ", after one for the background" * (len(classes) < len(labels.classes))
    return replace(
        labels,
        classes=classes,
        notes=[*labels.notes, f"The masks have a class in each page{first}: {some(classes, 20)}."],
    )


def _is_shared_out(image: ImageLabels) -> bool:
    masks = list(map(unpack, image.masks.values()))
    return sum(map(rle.area, masks)) == rle.area(rle.union(masks)) == math.prod(image.size)


def _first_is_largest(images: Sequence[ImageLabels]) -> bool:
    areas = Counter[int]()
    for image in images:
        areas.update({label: rle.area(unpack(packed)) for label, packed in image.masks.items()})
    return bool(areas) and areas.most_common(1)[0][0] == 0
