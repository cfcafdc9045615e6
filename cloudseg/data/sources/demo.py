"""Drawn cloud scenes in the layout of the `clouds` preset: real JPEGs and a real table, with no download."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from cloudseg.config.schema import CACHE_DIR
from cloudseg.data.formats.images import encode_image
from cloudseg.geometry.resize import Size, show_size
from cloudseg.geometry.rle import mask2rle
from cloudseg.system.files import advising, building, locked
from cloudseg.system.threads import parallel_map

VERSION = 1
Random = np.random.Generator


def _noise(random: Random, size: Size, down: int, across: int) -> np.ndarray:
    """Smooth noise with that many cells down and across the scene."""
    cells = random.standard_normal((down, across), np.float32)
    return cv2.resize(cells, size[::-1], interpolation=cv2.INTER_CUBIC)


def _fish(random: Random, size: Size) -> np.ndarray:
    """Long ribs."""
    across = np.linspace(0, 2 * np.pi * 16, size[1], dtype=np.float32)
    return 0.35 + 0.5 * np.sin(across + 1.5 * _noise(random, size, 6, 6))


# Cloud cover from 0 to 1 (before clipping), by class.
TEXTURES: dict[str, Callable[[Random, Size], np.ndarray]] = {
    "Fish": _fish,
    "Flower": lambda random, size: 1.1 + 1.2 * _noise(random, size, 14, 21),
    "Gravel": lambda random, size: 2.0 * _noise(random, size, 40, 60) - 1.0,
    "Sugar": lambda random, size: 0.3 + 0.12 * _noise(random, size, 120, 180),
}


def draw_scene(random: Random, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """An RGB image, and a mask for each class: boxes that may overlap, less a black swath."""
    height, width = size
    masks = np.zeros((len(TEXTURES), *size), bool)
    cover = np.clip(0.03 + 0.04 * _noise(random, size, 5, 7), 0, 1)
    for label in random.choice(len(TEXTURES), random.integers(1, 4), replace=False):
        tall, wide = (random.uniform(0.3, 0.6, 2) * size).astype(int)
        top = random.integers(height - tall)
        left = random.integers(width - wide)
        masks[label, top : top + tall, left : left + wide] = True
        cloud = np.clip(list(TEXTURES.values())[label](random, size), 0, 1) * masks[label]
        cover = 1 - (1 - cover) * (1 - cloud)
    sea = np.array([18, 32, 62], np.float32) + random.uniform(-6, 6, 3).astype(np.float32)
    image = (sea + cover[..., None] * (240 - sea)).astype(np.uint8)
    if random.random() < 0.7:
        y, x = np.ogrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
        swath = np.abs(x - random.uniform(0.1, 0.8) - 0.15 * y) < 0.03 + 0.03 * y
        image[swath] = 0
        masks[:, swath] = False
    return image, masks


def demo_root(cache: Path, images: int, size: Size) -> Path:
    """The folder of the demo data, drawn on first use."""
    root = cache / f"demo-v{VERSION}-{images}-{show_size(size)}"
    if not root.exists():
        with advising("Name it with ", CACHE_DIR, "."), locked(root):
            if not root.exists():
                with building(root) as temporary:
                    write_demo(temporary, images, max(2, images // 10), size)
    return root


def write_demo(root: Path, train: int, test: int, size: Size) -> None:
    def write_scene(index: int) -> str:
        image, masks = draw_scene(np.random.default_rng([VERSION, index]), size)
        name = f"{index:04}.jpg"
        labelled = index < train
        (root / ("train_images" if labelled else "test_images") / name).write_bytes(encode_image(image, "jpeg", 90))
        return "".join(
            f"{name}_{label},{mask2rle(mask) if labelled else '1 1'}\n" for label, mask in zip(TEXTURES, masks)
        )

    for folder in ("train_images", "test_images"):
        (root / folder).mkdir(parents=True)
    rows = list(parallel_map(write_scene, range(train + test)))
    for name, part in (("train.csv", rows[:train]), ("sample_submission.csv", rows[train:])):
        (root / name).write_text("Image_Label,EncodedPixels\n" + "".join(part))
