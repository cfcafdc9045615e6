"""Drawn images of bright squares, whose masks hold classes or number the objects."""

from pathlib import Path

import numpy as np
from PIL import Image


def squares(root: Path, side: int, count: int, size: int, images: int, test: int = 0, classes: int = 0) -> Path:
    """`count` squares in each image. With `classes`, masks hold each square's class, which its colour shows."""
    random = np.random.default_rng(0)
    step = size + 2
    for number in range(images + test):
        mask = np.zeros((side, side), np.uint8 if classes else np.uint16)
        image = random.integers(20, 90, (side, side, 3), np.uint8)
        for place, cell in enumerate(random.permutation((side // step) ** 2)[:count]):
            top, left = (step * each for each in divmod(cell, side // step))
            label = place % classes if classes else place
            mask[top : top + size, left : left + size] = label + 1
            image[top : top + size, left : left + size, label % 3] += 150
        files = {"images": image, "masks": mask} if number < images else {"test_images": image}
        for folder, pixels in files.items():
            (root / folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / folder / f"{number}.png")
    return root
