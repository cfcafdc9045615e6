"""The check that an ONNX pack gives what torch does, on real images."""

import base64
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import cv2
import numpy as np

from cloudseg.data.finding.layout import discover
from cloudseg.data.sources.source import open_source
from cloudseg.geometry.resize import METHODS, as_rows, show_size
from cloudseg.geometry.tiles import WHOLE
from cloudseg.inference.decoder import Decoder, Image
from cloudseg.inference.onnx_backend import FixedSize
from cloudseg.inference.segmenter import Segmenter
from cloudseg.runs.run import Run
from cloudseg.scoring.evidence import Evidence
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, counted, warn

_CHECKED_IMAGES = 4
_TOLERANCE = 0.02
"""The most that one probability may differ between torch and ONNX. They are kept in steps of 0.004."""
_INT8_AGREEMENT = 0.9
_TIPPING = 0.05
"""Probabilities this near to each other agree, on whichever side of a threshold they lie."""


def real_images(run: Run, given: Sequence[str], segmenter: Segmenter) -> list[Image]:
    """A few images to compare on: those that were named, or the run's data, or else the pictures in its folder."""
    reading = run.catalog.reading
    files = reading.kind.case_files()
    if given:
        return files.quick([each.given for each in _spread(files.find(given, run.config.data, reading))], segmenter)
    for split in () if run.config.data.source else ("test", "train"):  # A user's reader is not run unasked.
        with suppress(CloudsegError):
            images = open_source(discover(run.config.data), split, reading=run.catalog.reading).images.whole
            found = list(map(images.to_predict, _spread(images.ids)))
            return files.quick(found, segmenter)
    if not run.folder.summary or reading.kind.axes != 2:  # Its pictures are then missing, or are no inputs.
        raise CloudsegError(f"The data of {run.path} is not here. Name a few images to check ONNX on with --images.")
    examples = run.folder.examples
    channels = np.arange(segmenter.intakes[0].reading.channels) % 3
    encoded = (base64.b64decode(each.picture.partition(",")[2]) for each in examples.best + examples.worst)
    pictures = (cv2.imdecode(np.frombuffer(each, np.uint8), cv2.IMREAD_COLOR_RGB)[..., channels] for each in encoded)
    size = run.catalog.entries[0].size
    return _spread([METHODS["linear"].shrink(picture, size) for picture in pictures])


def _spread(images: list[Any]) -> list[Any]:
    return images[:: max(1, len(images) // _CHECKED_IMAGES)][:_CHECKED_IMAGES]


def check_agreement(in_torch: Segmenter, in_onnx: Segmenter, images: list[Image]) -> None:
    """Refuse graphs that do not give torch's probabilities."""

    def largest_difference(images: list[Image]) -> float:
        return float(np.max([each.max() for each in _differences(in_torch, in_onnx, images)]))

    difference = largest_difference(images)
    if in_torch.intakes[0].reading.kind.axes == 2 and any(
        not intake.tier.size and each.tiles.mode == "none" for each, intake in zip(in_onnx.predictors, in_onnx.intakes)
    ):
        try:
            difference = max(difference, largest_difference([_another_size(in_torch, images[0])]))
        except FixedSize as error:
            warn(
                f"ONNX cannot hold this model at every size, so the pack takes only images of {show_size(error.size)}."
            )
    if not difference <= _TOLERANCE:
        raise CloudsegError(
            f"ONNX does not give torch's result: a probability differs by {difference:.3f}, and the limit is "
            f"{_TOLERANCE}. Nothing was written. Pack this model without --onnx."
        )
    say(f"ONNX agrees with torch on {counted(len(images), 'image')}: the largest difference is {difference:.3f}")


def seconds_for_an_image(segmenter: Segmenter, images: list[Image]) -> float:
    """From the file to the masks. It is the better of two turns, since the first also sets things up."""

    def turn() -> float:
        began = time.perf_counter()
        done = list(segmenter.stream(images, None, lambda _, found: segmenter.rule.masks(found).any(), lambda *_: None))
        return (time.perf_counter() - began) / len(done)

    return min(turn(), turn())


def stands_int8(in_torch: Segmenter, in_int8: Segmenter, images: list[Image]) -> bool:
    """Whether int8 gives the same masks. A mean over all pixels would pass the loss of a small object."""

    def drawn(segmenter: Segmenter) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        def both(_: int, found: Evidence) -> Iterable[tuple[np.ndarray, np.ndarray]]:
            return zip(map(as_rows, segmenter.rule.masks(found)), map(as_rows, found.maps))

        return chain.from_iterable(segmenter.stream(images, None, both, skip=lambda *_: None))

    agreement = min(
        mask_agreement(*ours, *theirs) for ours, theirs in zip(drawn(in_torch), drawn(in_int8), strict=True)
    )
    stands = agreement >= _INT8_AGREEMENT
    outcome = "CPUs may use that graph" if stands else f"that is under {_INT8_AGREEMENT}, so the pack has fp32 alone"
    say(f"In int8, the object that changes most keeps a Dice of {agreement:.3f}: {outcome}")
    return stands


def mask_agreement(ours: np.ndarray, our_map: np.ndarray, theirs: np.ndarray, their_map: np.ndarray) -> float:
    """The least Dice of any connected part of two masks. Pixels that only tip over the threshold count as agreed."""
    count, parts = cv2.connectedComponents((ours | theirs).view(np.uint8))
    changed = (ours != theirs) & (cv2.absdiff(our_map, their_map) > 255 * _TIPPING)
    sizes, wrong = (np.bincount(parts[each], minlength=count)[1:] for each in (ours | theirs, changed))
    return float((2 * (sizes - wrong) / (2 * sizes - wrong)).min(initial=1))


def _differences(first: Segmenter, second: Segmenter, images: list[Image]) -> list[np.ndarray]:
    """For each readable image, how far apart its probabilities and presence scores are."""

    def flat(_: int, evidence: Evidence) -> np.ndarray:
        return np.concatenate([evidence.maps.ravel() / np.float32(255), evidence.presence])

    ours, theirs = (list(each.stream(images, None, flat, skip=lambda *_: None)) for each in (first, second))
    if not ours:
        raise CloudsegError("None of the images to compare ONNX on can be read. Name some with --images PATH.")
    return [np.abs(one - other) for one, other in zip(ours, theirs, strict=True)]


def _another_size(segmenter: Segmenter, image: Image) -> np.ndarray:
    reading = segmenter.intakes[0].reading
    values = Decoder(image, reading).scene(reading).raster.read(WHOLE)
    return np.pad(values, ((0, 37), (0, 70), (0, 0)), mode="edge")
