"""The Reading: how a data set's stored values become the 8-bit channels that a model sees."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cloudseg.data.formats.images import Header, read_image
from cloudseg.geometry.resize import Size
from cloudseg.system.errors import CloudsegError


@dataclass(frozen=True)
class Reading:
    channels: int = 3
    white_level: int | None = None

    def __str__(self) -> str:
        return "RGB images" if self.channels == 3 else f"images of {self.channels} channels"

    def size_of(self, header: Header) -> Size:
        return header.size

    def read(self, path: Path, reduction: int = 1) -> np.ndarray:
        return self.from_array(read_image(path, reduction, self.white_level))

    def from_array(self, values: np.ndarray) -> np.ndarray:
        values = values.reshape(*values.shape[:2], -1)
        if values.dtype != np.uint8:
            raise CloudsegError(f"This model takes uint8 images; got {values.dtype}. Scale them to 0..255.")
        if self.channels == 3 and values.shape[2] in (1, 4):
            return values[..., [0, 0, 0] if values.shape[2] == 1 else [0, 1, 2]]
        if values.shape[2] != self.channels:
            raise CloudsegError(f"This model takes (height, width, {self.channels}) images; got {values.shape}.")
        return values
