"""Mask files to the values that they store. What those values mean is decided for a whole data set at once."""

from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

import cv2
import numpy as np

from cloudseg.config.mask_values import CLEAR, NAN
from cloudseg.data.formats import arrays, dicom, pillow
from cloudseg.data.formats.images import decoder_of
from cloudseg.data.formats.stored import decoding
from cloudseg.geometry.tiles import Window

_FAINT = 32
"""An alpha channel that stays below this holds indices, and one that stays above it has no clear pixel."""
_JPEG_NOISE = 24
_BLOCK = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Layer:
    """One plane of a mask file. The pixel at (y, x) holds `values[codes[y, x]]`."""

    codes: np.ndarray
    values: np.ndarray
    """(codes, 3). A colour is its red, green and blue, and a number is itself three times."""
    palette: np.ndarray | None = None
    """(codes, 3) the colours that a palette gives them."""
    lossy: bool = False
    shows_its_image: bool = False
    """Whether it was a copy of its image, of which only any paint is left."""

    def cropped(self, window: Window) -> "Layer":
        """A window of it, with only the values that occur there."""
        used, codes = _distinct(np.ascontiguousarray(self.codes[window]))
        return Layer(
            codes,
            self.values[used],
            None if self.palette is None else self.palette[used],
            self.lossy,
            self.shows_its_image,
        )

    def solid(self) -> np.ndarray:
        """(H, W) booleans: the pixels that are like all their neighbours. Soft edges and JPEG's ringing are not."""
        if self.lossy:
            bands = np.unique(self.values.T.astype(np.uint8), axis=0)  # One, if it is grey.
            spreads = (cv2.morphologyEx(each.take(self.codes), cv2.MORPH_GRADIENT, _BLOCK) for each in bands)
            return np.asarray(reduce(np.maximum, spreads) <= _JPEG_NOISE)
        codes = self.codes if self.codes.dtype == np.uint8 else self.codes.astype(np.float32)
        return np.asarray(cv2.morphologyEx(codes, cv2.MORPH_GRADIENT, _BLOCK) == 0)


def read_mask(path: Path, array: str | None = None) -> list[Layer]:
    """A mask's layers. There is one, unless the file has a page or a band for each class."""
    with decoding(path):
        decoder = decoder_of(path)
        if decoder is arrays:
            values = arrays.read_picture(path, array, is_mask=True)
            return layers_of(values, colour=values.shape[2] in (3, 4) and values.max() > 1)
        if decoder is dicom:
            return layers_of(dicom.read_image(path, extras=True), colour=False)
        if decoder is not pillow:
            return layers_of(*decoder.read_stack(path))
        with pillow.opened(path) as image:
            if image.format in pillow.JPEG:
                return [replace(_colours(np.asarray(image.convert("RGB"))), lossy=True)]
            if image.mode == "P":
                palette = np.reshape(image.getpalette() or (), (-1, 3))
                return layers_of(np.asarray(image)[..., None], colour=False, palette=palette)
            if pillow.is_scaled_by_pillow(image):
                values = pillow.read_unscaled(path)
            else:
                values = np.atleast_3d(np.asarray(image.convert("RGBA") if image.mode == "LA" else image))
            return layers_of(values, colour=values.shape[2] > 1)


def layers_of(values: np.ndarray, colour: bool, palette: np.ndarray | None = None) -> list[Layer]:
    if colour:
        return [_colours(values)]
    layers = [_numbers(values[..., band]) for band in range(values.shape[2])]
    if palette is None:
        return layers
    # A palette may be shorter than its indices. Viewers show the rest as black.
    colours = np.pad(palette, ((0, 2**16 - len(palette) if len(palette) > 256 else 256 - len(palette)), (0, 0)))
    return [replace(layer, palette=colours[layer.values[:, 0].astype(int)].astype(float)) for layer in layers]


def _distinct(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A plane's distinct numbers, and each pixel's place among them. Only the first pixel of each run is sorted."""
    flat = plane.ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    numbers, places = np.unique(flat[starts], return_inverse=True)
    codes = places.astype(np.uint8 if len(numbers) <= 256 else np.int32).repeat(np.diff(starts, append=flat.size))
    return numbers, codes.reshape(plane.shape)


def _numbers(plane: np.ndarray) -> Layer:
    if plane.dtype.kind == "f":
        plane = np.nan_to_num(plane.astype(float), nan=NAN[0]).clip(NAN[0], -NAN[0]).round(3)
    numbers, codes = _distinct(plane)
    return Layer(codes, numbers.astype(float)[:, None].repeat(3, axis=1))


def _colours(pixels: np.ndarray) -> Layer:
    colours = pixels[..., :3]
    clear = None
    if pixels.shape[2] == 4 and (alpha := pixels[..., 3]).min() < _FAINT:
        one_colour = (colours == colours[0, 0]).all()
        if 0 < alpha.max() < _FAINT and one_colour:
            return _numbers(alpha)
        if alpha.any() or one_colour:  # Else the alpha was never filled in.
            clear = alpha <= alpha.max() // 2
    if clear is None and all(np.array_equal(colours[..., band], colours[..., 0]) for band in (1, 2)):
        return _numbers(colours[..., 0])
    levels = np.rint(colours * 255) if colours.dtype.kind == "f" and colours.max() <= 1 else colours
    red, green, blue = (levels[..., band].astype(np.int64) for band in range(3))
    packed = red << 32 | green << 16 | blue
    numbers, codes = _distinct(packed if clear is None else np.where(clear, -1, packed))
    values = np.column_stack([numbers >> 32, numbers >> 16 & 0xFFFF, numbers & 0xFFFF]).astype(float)
    values[numbers < 0] = CLEAR
    return Layer(codes, values)
