"""Masks that were painted over a copy of their image, as in a paint program."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from cloudseg.data.formats.images import read_header, read_image
from cloudseg.data.formats.masks import Layer, layers_of
from cloudseg.system.errors import CloudsegError

_FEW_VALUES = 16
_DECODERS_DIFFER = 3
"""By so much, in a JPEG's pixels."""


def paint_alone(layer: Layer, image: Path) -> Layer:
    """A layer that is black wherever it shows its image. Any other layer stays as it is."""
    rows = layer.codes[:: len(layer.codes) // 64 + 1]
    if layer.lossy or len(layer.values) <= _FEW_VALUES or (rows[:, 1:] != rows[:, :-1]).mean() < 0.1:
        return layer
    with suppress(CloudsegError):
        if (header := read_header(image)).size != layer.codes.shape or header.bands not in (1, 3):
            return layer
        shown = (layer.values if layer.palette is None else layer.palette).astype(np.float32)[layer.codes]
        noise = _DECODERS_DIFFER if image.suffix.lower().startswith(".j") else 0
        painted = np.abs(shown - read_image(image)[..., :3]).max(axis=2) > noise
        if len(np.unique(layer.codes[~painted])) > _FEW_VALUES and painted.mean() < 0.9:
            # The image may have the paint's own value here and there.
            closed = cv2.morphologyEx(painted.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)) > 0
            painted = closed & np.isin(layer.codes, np.unique(layer.codes[painted]))
            (paint,) = layers_of(np.where(painted[..., None], shown, 0).astype(np.int32), colour=True)
            return replace(paint, shows_its_image=True)
    return layer
