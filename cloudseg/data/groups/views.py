"""Views: the small grey pictures in which copies are looked for. A view is kept as a JPEG of a few kilobytes."""

import cv2
import numpy as np

SIDE = 128
"""A view has the shape of its image, and at most the area of a square of this side."""
THUMBNAIL = 32
_COARSE = 56
_FLAT = 0.4
"""Detail below this many grey levels is only rounding."""
_FREQUENCIES = 16
_SHUFFLED = np.random.RandomState(0).permutation(_FREQUENCIES**2)  # It is the same under every version of NumPy.


def _size_for(shape: tuple[int, ...]) -> tuple[int, int]:
    """The (width, height) of a view."""
    stretch = np.clip(np.sqrt(shape[1] / shape[0]), 0.4, 2.5)
    return round(SIDE * stretch), round(SIDE / stretch)


def view_of(pixels: np.ndarray) -> bytes:
    """The view of uint8 (H, W, bands)."""
    bands = np.ascontiguousarray(pixels[..., :3])
    grey = cv2.transform(bands, np.full((1, bands.shape[2]), 1 / bands.shape[2], np.float32))
    if grey.size > SIDE**2 or max(grey.shape) > SIDE**2 // 8:
        grey = cv2.resize(grey, _size_for(grey.shape), interpolation=cv2.INTER_AREA)
    quality = 95 if grey.size < (SIDE // 2) ** 2 else 85
    return bytes(cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, quality])[1])


def _decoded(view: bytes) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(view, np.uint8), cv2.IMREAD_GRAYSCALE))


def picture(view: bytes) -> np.ndarray:
    """A view as float32 (H, W). That of a small image is enlarged."""
    grey = _decoded(view).astype(np.float32)
    return grey if grey.size > 0.95 * SIDE**2 else np.asarray(cv2.resize(grey, _size_for(grey.shape)))


def is_coarse(view: bytes) -> bool:
    """Whether it has so few pixels that different pictures can agree in many places."""
    return _decoded(view).size < _COARSE**2


def detail(grey: np.ndarray) -> np.ndarray:
    """A picture less its blur, with the same contrast everywhere. Another light or exposure changes that little."""
    fine = cv2.GaussianBlur(grey, (5, 5), 0.8) - cv2.GaussianBlur(grey, (13, 13), 2.5)
    return np.asarray(fine / (np.sqrt(np.abs(cv2.blur(fine * fine, (13, 13)))) + _FLAT))


def thumbnail(view: bytes) -> np.ndarray:
    """A view's detail at `THUMBNAIL` pixels a side, at unit length. A flat or unknown one gives zeros.

    The blur is taken out since images of one kind, such as chest X-rays, have their coarse shapes in common.
    """
    grey = _decoded(view) if view else np.zeros((1, 1))
    small = cv2.resize(grey.astype(np.float32), (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
    fine = small - cv2.GaussianBlur(small, (0, 0), 1.0)
    evened = np.copysign(np.sqrt(np.abs(fine)), fine)  # So that a few strong edges, as of a border, do not decide.
    return np.asarray(evened / np.linalg.norm(evened) if fine.std() > _FLAT else np.zeros_like(fine))


def turns(square: np.ndarray) -> list[np.ndarray]:
    """The eight mirrored and turned forms of (..., side, side), with the square itself first."""
    flips = [square, square[..., ::-1], square[..., ::-1, :], square[..., ::-1, ::-1]]
    return [*flips, *(each.swapaxes(-1, -2) for each in flips)]


def perceptual_hash(small: np.ndarray) -> np.ndarray:
    """A thumbnail's 256 bits, as 32 uint8: the signs of its lowest frequencies. They show nothing of the picture."""
    return np.packbits(cv2.dct(small)[:_FREQUENCIES, :_FREQUENCIES] > 0)


def turned_hashes(hashes: np.ndarray) -> np.ndarray:
    """(8, images, 32): the hashes of the pictures' `turns`, with their bits shuffled."""
    bits = np.unpackbits(hashes, axis=1).reshape(-1, _FREQUENCIES, _FREQUENCIES)
    odd = np.arange(_FREQUENCIES, dtype=np.uint8) % 2  # Mirroring a picture changes the sign of these frequencies.
    flips = [bits, bits ^ odd, bits ^ odd[:, None], bits ^ odd ^ odd[:, None]]
    every = [*flips, *(each.swapaxes(1, 2) for each in flips)]
    return np.array([np.packbits(each.reshape(len(bits), -1)[:, _SHUFFLED], axis=1) for each in every])
