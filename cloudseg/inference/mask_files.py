"""Writing predictions as image files: masks as PNG, and overlays to look at."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from cloudseg.data.formats.images import encode_image, encode_mask
from cloudseg.data.listing import stem
from cloudseg.data.pictures import fitted, overlay, with_legend
from cloudseg.inference.intake import Decoder
from cloudseg.inference.segmenter import Segmenter
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.rule import Decision
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import write_bytes

_OVERLAY_SIDE = (480, 1200)
"""The least and the most pixels along an overlay's longer side."""


def file_names(ids: Sequence[str]) -> list[str]:
    """A name for each image's outputs, without an extension unless that alone tells two images apart."""
    inside = ["/".join(part for part in name.split("/") if part not in ("", ".", "..")) for name in ids]
    counts = Counter(stem(name).casefold() for name in inside)
    return [stem(name) if counts[stem(name).casefold()] == 1 else name for name in inside]


def mask_writer(out: Path, model: SavedModel, images: Sequence[Path]) -> Callable[[str, Evidence], None]:
    """A function that writes an image's masks under a name.

    One class gives `NAME.png`, and several give `CLASS/NAME.png`. Either layout reads back as training masks.
    """
    classes = model.classes
    folders = [re.sub(r'[\\/:*?"<>|\x00-\x1f]|^[. ]|[. ]$', "_", name) or "_" for name in classes]
    if len({name.casefold() for name in [*folders, "overlays"]}) <= len(folders):
        folders = [f"{number}-{name}" for number, name in enumerate(folders)]
    inputs = {image.resolve() for image in images}

    def write(name: str, evidence: Evidence) -> None:
        planes = model.target.as_images(Decision(model.rule, evidence))
        for folder, plane in zip(folders if len(planes) > 1 else [""], planes):
            file = out / folder / f"{name}.png"
            if file.resolve() in inputs:
                raise CloudsegError(f"A mask would overwrite the image {file}. Name another folder with --out.")
            write_bytes(file, encode_mask(plane))

    return write


def overlay_jpeg(segmenter: Segmenter, path: Path, evidence: Evidence) -> bytes:
    masks = segmenter.rule.masks(evidence)
    pixels = Decoder.of(path).pixels(segmenter.intakes[0].reading, 1)
    size = fitted(pixels.shape[:2], int(np.clip(max(pixels.shape[:2]), *_OVERLAY_SIDE)))
    return encode_image(with_legend(overlay(pixels, masks, masks, size), segmenter.classes), "jpeg", 90)
