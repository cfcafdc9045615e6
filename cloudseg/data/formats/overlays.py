"""Masks drawn over images, for people to look at."""

import itertools
from collections.abc import Mapping, Sequence
from functools import cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cloudseg.config.mask_values import BACKGROUND, parse_value
from cloudseg.geometry.resize import METHODS, Size
from cloudseg.system.errors import printable

Colour = tuple[int, int, int]
_GROUND = (32, 32, 32)
_DARKEST_GREY = 48
_STRIPES = 7
_LINE = 24
_MARGIN = 6

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = [(230, 159, 0), (86, 180, 233), (0, 158, 115), (204, 121, 167), (240, 228, 66), (213, 94, 0), (0, 114, 178)]
_ALONE = (0, 220, 255)
"""A lone class is cyan, which tissue, soil and plants seldom are."""


@cache
def _palette() -> list[Colour]:
    """After `COLOURS`, each colour is the one that looks least like any before it, or like black or white."""
    grid = np.array(list(itertools.product(range(15, 256, 30), repeat=3)), np.uint8)
    known = np.array([*COLOURS, (0, 0, 0), (255, 255, 255)], np.uint8)
    ours, theirs = (cv2.cvtColor(each[None] / np.float32(255), cv2.COLOR_RGB2Lab)[0] for each in (grid, known))
    distances, colours = np.linalg.norm(ours[:, None] - theirs, axis=2).min(axis=1), list(COLOURS)
    for _ in grid:
        colours.append(tuple(grid[best := distances.argmax()].tolist()))
        distances = np.minimum(distances, np.linalg.norm(ours - ours[best], axis=1))
    return colours


def colour(label: int) -> Colour:
    return COLOURS[label] if label < len(COLOURS) else _palette()[label]


def colours_of(
    classes: Sequence[str], legend: Mapping[str, str], palette: Mapping[str, str] | None = None
) -> list[Colour]:
    """Each class's colour in the mask files, where it has one: as its value in `legend`, or by name in `palette`."""
    known: dict[str, Colour] = {}
    values = [*legend.items(), *((text, name) for name, text in (palette or {}).items())]
    for text, name in values:
        red, green, blue = value = parse_value(text)
        if len(set(value)) > 1 and max(value) < 256:
            known.setdefault(name, (int(red), int(green), int(blue)))
    for text, name in values[::-1] if known else ():  # Among colours, a grey is one too, and no class number.
        if name != BACKGROUND and _DARKEST_GREY <= (level := parse_value(text)[0]) < 256:
            known.setdefault(name, (int(level),) * 3)
    if len(classes) == 1:
        return [known.get(classes[0], _ALONE)]
    spare = (each for label in itertools.count() if (each := colour(label)) not in known.values())
    return [known.get(name) or (_GROUND if known and name == BACKGROUND else next(spare)) for name in classes]


def fitted(size: Size, longest: int) -> Size:
    """`size` scaled so that its longer side is `longest`."""
    return tuple(max(1, round(length * longest / max(size))) for length in size)


def as_rgb(image: np.ndarray) -> np.ndarray:
    """Three channels to show: a stack's middle frame, or the first channel of other data as grey."""
    channels = image.shape[2]
    if channels % 3:
        return image[..., [0, 0, 0]]
    first = channels // 6 * 3
    return image[..., first : first + 3]


def overlay(
    image: np.ndarray, filled: np.ndarray, outlined: np.ndarray, size: Size, colours: Sequence[Colour]
) -> np.ndarray:
    """`image` at `size`, tinted under the masks `filled`, with a line round the masks `outlined`.

    Colour alone might vanish on the image, or to the eye. So a line has a black rim, and where the two are different
    masks, the tint is striped. Several classes that are drawn alone go without the rim, which would hide small parts.
    """
    picture = np.ascontiguousarray(METHODS["area"].shrink(as_rgb(image), size))

    def resized(mask: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(METHODS["nearest"].shrink(mask[..., None].astype(np.uint8), size)[..., 0])

    stripes = (np.add.outer(*map(np.arange, size)) % _STRIPES == 0) & (filled is not outlined)
    is_a_map = filled is outlined and len(filled) > 1
    for mask, own in zip(filled, colours):
        inside = resized(mask) > 0
        picture[inside] = 0.65 * picture[inside] + 0.35 * np.array(own)
        picture[inside & stripes] = np.where(picture[inside & stripes].mean(axis=1, keepdims=True) > 127, 0, 255)
    for mask, own in zip(outlined, colours):
        contours, _ = cv2.findContours(resized(mask), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        if not is_a_map:
            cv2.drawContours(picture, contours, -1, (0, 0, 0), 2)
        cv2.drawContours(picture, contours, -1, own if len(outlined) > 1 else (255, 255, 255), 1)
    return picture


def with_legend(picture: np.ndarray, classes: Sequence[str], colours: Sequence[Colour]) -> np.ndarray:
    """`picture` above a strip that names each class's colour."""
    font = ImageFont.load_default(_LINE - 8)
    places = []
    left = top = _MARGIN
    for name in classes:
        width = _LINE + round(font.getlength(printable(name))) + 2 * _MARGIN
        if left > _MARGIN and left + width > picture.shape[1]:
            left = _MARGIN
            top += _LINE
        places.append((left, top))
        left += width
    strip = Image.new("RGB", (picture.shape[1], top + _LINE), "white")
    draw = ImageDraw.Draw(strip)
    for name, own, (left, top) in zip(classes, colours, places):
        draw.rectangle((left, top + 2, left + _LINE - 10, top + _LINE - 8), own)
        draw.text((left + _LINE - 4, top), printable(name).replace("\n", " "), "black", font)
    return np.vstack([picture, np.asarray(strip)])
