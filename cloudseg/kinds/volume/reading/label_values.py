"""What label volumes hold: classes that their files name, or values, which settings or a file beside them name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import BACKGROUND, IGNORE, OTHER, number, parse_value
from cloudseg.config.questions import Offer, ask
from cloudseg.data.cases.catalog import MAX_CLASSES
from cloudseg.data.cases.packed import pack, united, unpack
from cloudseg.data.cases.problems import Problems
from cloudseg.data.formats.rle_tables import ONLY_CLASS
from cloudseg.data.labels.annotations.classes import ClassNames
from cloudseg.data.labels.base import ImageLabels, Labels, Unlisted
from cloudseg.data.labels.name_files import Naming, naming_of
from cloudseg.data.labels.object_numbers import AS_OBJECTS, AS_ONE_CLASS, CAUSE, OTHERWISE, are_unshared, count_up
from cloudseg.data.labels.regions import as_regions
from cloudseg.geometry import rle
from cloudseg.geometry.resize import Size
from cloudseg.geometry.solids import edges_of_values
from cloudseg.kinds.volume.formats.stored import StoredVolume
from cloudseg.system.errors import CloudsegError, some

Key = int | str
"""A value, or the name of a class."""
Drawn = dict[Key, bytes]
"""One case's masks, as packed RLE."""


def drawn_in(label: StoredVolume, values: np.ndarray, data: DataConfig) -> Drawn:
    """The masks in (slices, rows, columns, layers): by the label's own names, unless settings name its values."""
    layers = [edges_of_values(layer) for layer in np.moveaxis(values, 3, 0)]
    if not label.segments or (label.channels == 1 and (data.values or data.legend)):
        return {value: pack(edges) for value, edges in layers[0].items()}
    parts = defaultdict(list)
    for name, channel, value in label.segments:
        if channel >= len(layers):
            raise CloudsegError(f"{label.place}: its segment {name} is in a layer that it lacks; save it again")
        parts[name].append(layers[channel].pop(value, rle.NO_EDGES))
    if unnamed := {value for layer in layers for value in layer} - {0}:
        raise CloudsegError(
            f"{label.place}: it has values that none of its segments names: {some(sorted(unnamed))}; save it again"
        )
    return {name: pack(rle.union(each)) for name, each in parts.items()}


def one_class_in(label: StoredVolume, values: np.ndarray) -> bytes:
    masks = [edges for value, edges in edges_of_values(values[..., 0]).items() if value]
    if len(masks) > 1:
        raise CloudsegError(f"{label.place}: it is one class's file, and has several values beside 0; threshold it")
    return pack(rle.union(masks))


def labels_from(
    drawn: Mapping[str, Drawn],
    shapes: Mapping[str, Size],
    data: DataConfig,
    files: Sequence[Path],
    place: object,
    problems: Problems,
) -> Labels:
    """`files` are those that may name the values."""
    keys = {key for each in drawn.values() for key in each}
    values = {key for key in keys if isinstance(key, int)}
    labels = Labels([], {}, Unlisted.SKIP, "label volume", order="rows")
    naming = Naming({})
    names: Any
    if keys - values:
        listed = dict(enumerate((name for name in data.classes or () if name != BACKGROUND), 1))
        if values - {0, *listed}:
            raise CloudsegError(
                f"Some labels of {place} name their classes, and others have only values. Save them alike, or name the "
                "values from 1, in order, with data.classes."
            )
        names, labels.classes = _by_names(
            [key for each in drawn.values() for key in each if isinstance(key, str)], data, place
        )
        names |= listed
    else:
        ignored = {parse_value(each) for each in data.ignore or ()}
        naming = naming_of(
            [] if data.values or data.classes or data.legend else files, set(map(number, values)) - ignored
        )
        problems.warn(*naming.unused)
        named = naming.legend(naming.names, data) if naming.file else data.legend
        shown = {value for value in values if value and number(value) not in ignored}
        by_case = [shown.intersection(each) for each in drawn.values()]
        names = meanings(list(filter(None, by_case)), replace(data, legend=named), place)
        labels.classes = [name for name in dict.fromkeys(names.values()) if name not in (BACKGROUND, IGNORE)]
        labels.legend = {str(value): name for value, name in names.items()}
        origin = f", as {naming.file.name} names them" if naming.file else ""
        labels.notes.append(f"Label values{origin}: {some((f'{v} = {n}' for v, n in names.items()), 30)}.")
    # Where a class has several values or segments, each is one object.
    of_classes = [names[key] for key in keys if names.get(key) in labels.classes]
    keeps_objects = data.target.keeps_objects and len(of_classes) > len(set(of_classes))
    for case, own in drawn.items():
        parts = defaultdict(list)
        for key, packed in own.items():
            parts[names.get(key, BACKGROUND)].append(packed)
        masks = {label: united(parts[name]) for label, name in enumerate(labels.classes) if name in parts}
        objects = {label: parts[labels.classes[label]] for label in masks if keeps_objects}
        labels.images[case] = ImageLabels(
            shapes[case], masks, objects, united(parts[IGNORE]) if IGNORE in parts else None
        )
    if keys - values and not any(map(_overlap, labels.images.values())):
        labels.legend = {str(value): name for value, name in enumerate([BACKGROUND, *labels.classes])}
    regions = naming.regions(data)
    return as_regions(labels, regions) if regions else labels


def _overlap(labels: ImageLabels) -> bool:
    masks = list(map(unpack, labels.masks.values()))
    return sum(map(rle.area, masks)) > rle.area(rle.union(masks))


def _by_names(found: Sequence[str], data: DataConfig, place: object) -> tuple[dict[str, str], list[str]]:
    """The class of each name that the files have, and the classes in their order."""
    names = ClassNames(data)
    keys = {name: names.key(name) for name in found}
    classes = names.settle([], place)
    return {name: classes.get(key, key) for name, key in keys.items()}, list(classes.values())


def meanings(masks: Sequence[set[int]], data: DataConfig, place: object) -> dict[int, str]:
    """Each value's class, or "background" or "ignore". `masks` has the values that are drawn in each."""
    ignored = {int(parse_value(each, "data.ignore")[0]): IGNORE for each in data.ignore or ()}
    drawn = sorted(set[int]().union(*masks))
    if typed := data.values or _as_objects(masks, data, place) or data.legend:
        names = {int(parse_value(value)[0]): name for value, name in typed.items() if value != OTHER}
        names |= {value: typed[OTHER] for value in drawn if value not in names and OTHER in typed}
    elif data.classes:
        classes = [name for name in data.classes if name != BACKGROUND]
        names = dict(zip(drawn if len(drawn) == len(classes) else range(1, len(classes) + 1), classes))
    else:
        names = {value: ONLY_CLASS if len(drawn) == 1 else str(value) for value in drawn} or {1: ONLY_CLASS}
    names = {0: BACKGROUND} | names | ignored
    if unnamed := [value for value in drawn if value not in names]:
        cause = f"The labels of {place} have values that no class is named for: {some(unnamed)}."
        ignoring: Offer = {"ignore": [*(data.ignore or ()), *map(str, unnamed)]}
        naming: Offer = {
            "values": {str(value): names.get(value, f"class{value}") for value in sorted({*names, *drawn})}
        }
        raise ask(
            data, cause, *[ignoring, naming][len(unnamed) > 1 :], otherwise="A name may also be background or ignore."
        )
    return dict(sorted(names.items()))


def _as_objects(masks: Sequence[set[int]], data: DataConfig, place: object) -> dict[str, str] | None:
    """What the values mean, if they number the objects of one class."""
    classes = {*data.legend.values(), *(data.classes or ())} - {BACKGROUND, IGNORE}
    if data.target.task.learns_objects and len(classes) < 2:
        return data.legend | {OTHER: next(iter(classes), ONLY_CLASS)}
    if not classes and (len(set[int]().union(*masks)) > MAX_CLASSES or count_up(masks) or are_unshared(masks)):
        raise ask(data, f"The values in the labels of {place} {CAUSE}", AS_ONE_CLASS, AS_OBJECTS, otherwise=OTHERWISE)
    return None
