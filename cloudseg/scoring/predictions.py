"""A model's prediction for one image, and the file that holds a fold's predictions."""

import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import zstandard

from cloudseg.geometry.resize import METHODS, DownsampleMethod, Size, in_rows
from cloudseg.geometry.zoom import NO_ZOOM, Zoom, zoom_of
from cloudseg.system.files import check_version, reading, replacing

VERSION = 2
"""Version 2 adds records of coarse maps and of volumes. Those of version 1 are read as they are."""
HALF = 127
"""A uint8 probability is over 0.5 when it is over this."""
_BLACK = 6  # JPEG leaves a little noise on pure black.


@dataclass(frozen=True)
class Prediction:
    maps: np.ndarray
    """(classes, *size) probabilities, as uint8."""
    black: np.ndarray
    """uint8: 255 where the image is solid black. It is all 0 unless `rule.skip_black` is set."""
    head: list[float] | None = None
    """The classification head's probability for each class."""
    restored: bool = False
    """Whether it is at the scoring size, on a centred grid, and no longer on the downsample method's grid."""
    coarse: np.ndarray | None = None
    """The few float32 values, from 0 to 255, that `maps` were enlarged from, if they were."""
    histograms: np.ndarray | None = None
    """(classes, 256): those of the maps, if they have been counted already."""
    zoom: Zoom = NO_ZOOM

    @staticmethod
    def on_own_grid(maps: np.ndarray, head: list[float] | None = None) -> "Prediction":
        """One that needs no restoring, and has no black areas."""
        return Prediction(maps, np.broadcast_to(np.uint8(0), maps.shape[1:]), head, restored=True)

    @staticmethod
    def enlarging(coarse: np.ndarray, black: np.ndarray, head: list[float] | None) -> "Prediction":
        return Prediction(enlarged(coarse, black.shape), black, head, coarse=coarse)

    def restore(self, method: DownsampleMethod, source: Size, target: Size) -> "Prediction":
        """This prediction at the size `target`. `source` is the size of the original image."""
        if self.restored and self.black.shape == target:
            return self
        way_back = METHODS["linear"] if self.restored else method
        maps, black = np.zeros((len(self.maps), *target), np.uint8), np.zeros(target, np.uint8)
        for out, plane in zip([*maps, black], [*self.maps, self.black]):
            if cv2.hasNonZero(plane):
                out[:] = way_back.restore(plane, source, target)
        zoom = zoom_of(self.black.shape, target, self.zoom)
        return Prediction(maps, black, self.head, restored=True, zoom=zoom)

    def to_bytes(self) -> bytes:
        """A line of JSON, then the planes: each row as its difference from the row above, compressed.

        Coarse values follow the black plane as they are, and stand for the other planes. A volume has its maps alone.
        """
        head: dict[str, Any] = {
            "shape": (len(self.maps) + 1, *in_rows(self.black.shape)),
            "head": self.head,
            "restored": self.restored,
        }
        if self.zoom != NO_ZOOM:
            head["zoom"] = self.zoom
        body: Any
        if self.black.ndim == 3:
            head["depth"] = len(self.black)
            body = np.ascontiguousarray(self.maps).data
        elif self.coarse is None:
            body = np.diff(np.concatenate([self.maps, self.black[None]]), axis=1, prepend=np.uint8(0)).tobytes()
        else:
            head["coarse"] = self.coarse.shape
            body = self.black.tobytes() + self.coarse.astype("<f4").tobytes()
        return json.dumps(head).encode() + b"\n" + zstandard.compress(body, 1)

    @staticmethod
    def from_bytes(record: bytes) -> "Prediction":
        line, _, body = record.partition(b"\n")
        head = json.loads(line)
        values = np.frombuffer(zstandard.decompress(body), np.uint8)
        if "depth" in head:
            planes, _, width = head["shape"]
            return Prediction.on_own_grid(values.reshape(planes - 1, head["depth"], -1, width), head["head"])
        if "coarse" in head:
            _, height, width = head["shape"]
            black, coarse = np.split(values, [height * width])
            coarse = coarse.copy().view("<f4").reshape(head["coarse"])
            return Prediction.enlarging(coarse, black.reshape(height, width), head["head"])
        planes = values.reshape(head["shape"]).cumsum(1, np.uint8)
        return Prediction(
            planes[:-1], planes[-1], head["head"], head["restored"], zoom=tuple(head.get("zoom", NO_ZOOM))
        )


def enlarged(coarse: np.ndarray, size: Size) -> np.ndarray:
    """uint8 maps of this size from float ones, by the bilinear filter that networks are trained with."""
    maps = np.empty((len(coarse), *size), np.uint8)
    for out, plane in zip(maps, coarse):
        cv2.convertScaleAbs(cv2.resize(plane, size[::-1]), out)
    return maps


def black_areas(image: np.ndarray) -> np.ndarray:
    """255 over solid areas of pure black, such as the swath between two passes of a satellite."""
    colours = np.ascontiguousarray(image[..., :3])
    dark = cv2.inRange(colours, (0,) * colours.shape[2], (_BLACK,) * colours.shape[2])
    return cv2.morphologyEx(dark, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))


@contextmanager
def prediction_writer(path: Path) -> Iterator[Callable[[int, bytes], None]]:
    """Open a predictions file, and yield a function that stores an encoded prediction under its image's catalog row."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("format_version"), str(VERSION))
        yield lambda index, record: archive.writestr(zipfile.ZipInfo(str(index)), record)


class PredictionFile:
    """Reads one prediction at a time, from any thread."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cure = "Run the training command again: it is made anew from the model."
        with reading(path, self.cure), zipfile.ZipFile(path) as archive:
            check_version(path, int(archive.read("format_version")), VERSION)
            self.archive = zipfile.ZipFile(path)

    def verify(self) -> None:
        """Check every prediction's checksum, and close the file."""
        with reading(self.path, self.cure), self.archive:
            if self.archive.testzip():
                raise ValueError("a checksum is wrong")

    def __getitem__(self, index: int) -> Prediction:
        with reading(self.path, self.cure):
            return Prediction.from_bytes(self.archive.read(str(index)))
