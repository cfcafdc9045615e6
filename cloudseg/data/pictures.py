"""Masks drawn over images, for people to look at."""

import cv2
import numpy as np

from cloudseg.geometry.resize import METHODS, Size

# Okabe and Ito's colours, which stay apart under colour blindness. They repeat after seven classes.
COLOURS = [(230, 159, 0), (86, 180, 233), (0, 158, 115), (204, 121, 167), (240, 228, 66), (213, 94, 0), (0, 114, 178)]


def colour(label: int) -> tuple[int, int, int]:
    return COLOURS[label % len(COLOURS)]


def fitted(size: Size, longest: int) -> Size:
    """`size` scaled so that its longer side is `longest`."""
    return max(1, round(size[0] * longest / max(size))), max(1, round(size[1] * longest / max(size)))


def as_rgb(image: np.ndarray) -> np.ndarray:
    """Three channels to show: a stack's middle frame, or the first channel of other data as grey."""
    channels = image.shape[2]
    if channels % 3:
        return image[..., [0, 0, 0]]
    first = channels // 6 * 3
    return image[..., first : first + 3]


def overlay(image: np.ndarray, filled: np.ndarray, outlined: np.ndarray, size: Size) -> np.ndarray:
    """`image` at `size`, tinted under the masks `filled`, with a line round the masks `outlined`."""
    picture = np.ascontiguousarray(METHODS["area"].shrink(as_rgb(image), size))

    def resized(mask: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(METHODS["nearest"].shrink(mask[..., None].astype(np.uint8), size)[..., 0])

    for label, mask in enumerate(filled):
        inside = resized(mask) > 0
        picture[inside] = 0.65 * picture[inside] + 0.35 * np.array(colour(label))
    for label, mask in enumerate(outlined):
        contours, _ = cv2.findContours(resized(mask), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, contours, -1, colour(label), 2)
    return picture
