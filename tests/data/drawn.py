"""Five tiny scenes with two regions, for drawing data sets in every form of file."""

import numpy as np

from tests.helpers import box, save

SIZE = (32, 48)
A = box(SIZE, 4, 4, 12, 16).astype(bool)
B = box(SIZE, 18, 28, 24, 38).astype(bool)
INDICES = [(a * A + 2 * b * B).astype(np.uint8) for a, b in [(1, 1), (1, 0), (0, 1), (1, 1), (0, 0)]]
ONE = [[156], [96], [60], [156], [0]]
TWO = [[96, 60], [96, 0], [0, 60], [96, 60], [0, 0]]


def painted(indices, *values):
    """An image with these values, or colours, for the indices 0, 1 and 2."""
    return np.array(values, np.uint8)[indices]


def photo(number):
    pixels = painted(INDICES[number], (40, 60, 220), (200, 120, 40), (90, 200, 90))
    pixels[-1, -1] = number
    return pixels


def draw(root, mask=None, image=None, mask_name="masks/{}.png", image_name="images/{}.png"):
    """Write the five pairs. `mask(indices)` and `image(photo)` give pixels, a Pillow image, or a saving function."""
    for number, indices in enumerate(INDICES):
        mask_made = mask(indices) if mask else indices
        for name, made in [(mask_name, mask_made), (image_name, image(photo(number)) if image else photo(number))]:
            path = root / name.format(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            made(path) if callable(made) else save(path, made)
    return root


def areas(store):
    return [masks.sum((1, 2)).tolist() for _, masks in store]
