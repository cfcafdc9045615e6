"""Giving every pixel of the labels one class."""

import math
from dataclasses import replace

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.entry import Entry
from cloudseg.data.cases.packed import pack, unpack
from cloudseg.geometry import rle
from cloudseg.system.errors import refuse


def with_one_class_a_pixel(catalog: Catalog, place: object) -> Catalog:
    """Pixels that have no class get the class `background`. Classes that overlap are refused."""
    problems = []
    rests = []
    for entry in catalog.entries:
        masks = [unpack(packed) for packed in filter(None, [*entry.rles.values(), entry.ignored])]
        covered = rle.union(masks)
        if rle.area(covered) < sum(map(rle.area, masks)):
            problems.append(f"{entry.id}: its classes overlap")
        rests.append(pack(rle.without(np.array([0, math.prod(entry.label_size)]), covered)))
    refuse(problems, place, "task=multiclass gives a pixel one class. For classes that overlap, use task=multilabel.")
    if not any(entry.labelled and len(unpack(rest)) for entry, rest in zip(catalog.entries, rests)):
        return catalog
    classes = catalog.classes if BACKGROUND in catalog.classes else [BACKGROUND, *catalog.classes]
    shift = len(classes) - len(catalog.classes)
    ground = classes.index(BACKGROUND)

    def filled(entry: Entry, rest: bytes) -> Entry:
        rles = {label + shift: packed for label, packed in entry.rles.items()}
        if len(edges := rle.union([unpack(each) for each in filter(None, [rest, rles.get(ground)])])):
            rles[ground] = pack(edges)
        return replace(entry, rles=rles, objects={label + shift: each for label, each in entry.objects.items()})

    return replace(
        catalog, target=catalog.target.with_classes(classes), entries=list(map(filled, catalog.entries, rests))
    )
