"""From the layers of an image's masks to its labels, once their values' meaning is known."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cloudseg.data.cases.packed import pack
from cloudseg.data.formats.masks import Layer
from cloudseg.data.labels.base import ImageLabels
from cloudseg.data.labels.masks.meaning import IGNORED, NO_CLASS, Meaning
from cloudseg.geometry import rle


class LabelledLayer(NamedTuple):
    codes: np.ndarray
    labels: np.ndarray
    """For each code, its class's position, NO_CLASS or IGNORED."""
    object_values: np.ndarray | None
    """For each code, its value, if the values number objects."""
    uncovered: np.ndarray | None = None

    @staticmethod
    def of(layer: Layer, meaning: Meaning, by_colour: bool = False) -> "LabelledLayer":
        values = layer.palette if by_colour and layer.palette is not None else layer.values
        return LabelledLayer(layer.codes, meaning.labels_of(values), values if meaning.numbers_objects else None)


def encoded_layers(layers: Sequence[LabelledLayer], keeps_objects: bool, are_objects: bool = False) -> ImageLabels:
    """With `are_objects`, several layers of one class are objects, which stay apart even if they touch."""
    parts = defaultdict(list)
    objects, values = defaultdict(list), defaultdict(list)
    for codes, labels, object_values, uncovered in layers:
        if uncovered is not None:
            parts[IGNORED].append(rle.encode(uncovered))
        for label, edges in rle.encode_labels(labels[codes]).items():
            parts[label].append(edges)
        if keeps_objects and object_values is not None:
            for code, edges in rle.encode_labels(codes).items():
                objects[int(labels[code])].append(pack(edges))
                values[int(labels[code])].append(tuple(object_values[code].tolist()))
    parts.pop(NO_CLASS, None)
    if are_objects and keeps_objects and not objects:
        objects.update({label: list(map(pack, each)) for label, each in parts.items() if len(each) > 1})
    rles = {label: pack(rle.union(each)) for label, each in sorted(parts.items())}
    ignored = rles.pop(IGNORED, None)
    kept = {label: objects[label] for label in rles.keys() & objects}
    return ImageLabels(layers[0].codes.shape[:2], rles, kept, ignored, object_values=values)
