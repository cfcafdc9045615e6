"""Drawn scenes. Red discs are the objects, and `Near` finds them from what lies around each pixel."""

from pathlib import Path

import cv2
import numpy as np
import tifffile
from rasterio.transform import Affine

import cloudseg

NEAR = (
    "data=generic",
    "model.arch=tests.plugins.Near",
    "trainer.epochs=1",
    "trainer.epoch_steps=1",
    "trainer.lr=0",
    "trainer.precision=fp32",
    "cache.dir=cache",
    "report=false",
    "data.root=set",
)
TILES = ("resize=native", "tiles=random", "tiles.size=64x64", "tiles.step=48")
MULTICLASS = ("task=multiclass", "model.arch=tests.plugins.NearOrGround")
ON_THE_MAP = {"crs": "EPSG:32616", "transform": Affine(0.5, 0, 733600, 0, -0.5, 3725100)}


def scene(size=(530, 610), seed=0, discs=60):
    """Its pixels, and the number of each disc. The labels lie a little off, so that no score is perfect."""
    random = np.random.default_rng(seed)
    image = random.integers(40, 110, (*size, 3), dtype=np.uint8)
    labels = np.zeros(size, np.uint8)
    for number in range(1, discs + 1):
        y, x, radius = map(int, random.integers([0, 0, 4], [*size, 11]))
        cv2.circle(image, (x, y), radius, (int(random.integers(150, 256)), 60, 60), -1)
        cv2.circle(labels, (x + number % 2, y), radius, number, -1)
    return image, labels


def made(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def tiled(path, values, **options):
    tifffile.imwrite(made(path), values, **{"tile": (64, 64), "compression": "zlib", **options})
    return Path(path)


def geotiff(path, values, **options):
    import rasterio

    bands = np.atleast_3d(values).transpose(2, 0, 1)
    profile = {"height": values.shape[0], "width": values.shape[1], "count": len(bands), "dtype": values.dtype}
    with rasterio.open(made(path), "w", "GTiff", **profile, **ON_THE_MAP | options) as file:
        file.write(bands)
    return Path(path)


def write_set(count=1, numbered=False, **options):
    drawn = [scene(seed=seed, **options) for seed in range(count)]
    for number, (image, labels) in enumerate(drawn):
        tiled(f"set/images/s{number}.tif", image)
        tiled(f"set/masks/s{number}.tif", labels if numbered else (labels > 0) * np.uint8(255))
    return drawn


def trained(*settings):
    return cloudseg.train(*NEAR, *settings)
