"""How the time and memory grow with a COCO file's objects, and with the images that are searched for copies."""

import json
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.whole import CLOUDSEG, peak_private_memory
from cloudseg.data.groups.search import related_within
from cloudseg.data.groups.traces import Traces
from cloudseg.data.groups.views import perceptual_hash, thumbnail, view_of
from cloudseg.system.console import table
from cloudseg.system.threads import parallel_map

_PER_IMAGE = 100


def _write_coco(root: Path, count: int) -> Path:
    """Polygons of 24 points in ten classes, on blank images of 640x480."""
    random = np.random.default_rng(0)
    root.mkdir()
    images = [{"id": at, "file_name": f"{at}.png", "height": 480, "width": 640} for at in range(count // _PER_IMAGE)]
    for image in images:
        cv2.imwrite(
            str(root / str(image["file_name"])),
            random.integers(0, 256, (15, 20, 3), np.uint8).repeat(32, 0).repeat(32, 1),
        )
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    rays = np.column_stack([np.cos(angles), np.sin(angles)])
    outlines = random.uniform(0, 480, (count, 1, 2)) + random.uniform(15, 30, (count, 24, 1)) * rays
    annotations = [
        {
            "id": at,
            "image_id": at // _PER_IMAGE,
            "category_id": at % 10,
            "segmentation": [points.round(2).ravel().tolist()],
        }
        for at, points in enumerate(outlines)
    ]
    categories = [{"id": at, "name": f"class {at}"} for at in range(10)]
    file = root / "labels.json"
    file.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return file


def coco(scratch: Path) -> str:
    rows = []
    for count in (25_000, 50_000, 100_000):
        file = _write_coco(scratch / f"coco-{count}", count)
        began = time.perf_counter()
        settings = f"data.root={file.parent}", "task=instances", "resize=48x64", f"cache.dir={scratch / 'cache'}"
        peak = peak_private_memory([*CLOUDSEG, "prepare", *settings])
        seconds = time.perf_counter() - began
        rows.append([f"{count:,}", f"{file.stat().st_size / 1e6:.0f} MB", f"{seconds:.1f} s", f"{peak:.0f} MB"])
    return table(["objects", "file", "reading and preparing", "peak private memory"], rows)


def related(scratch: Path) -> str:
    """Drawn textures. Every tenth is a mirrored crop of another."""

    def view(seed: int) -> bytes:
        is_a_copy = seed % 10 == 9
        noise = np.random.default_rng(seed - 5 if is_a_copy else seed).integers(0, 256, (40, 40), np.uint8)
        image = cv2.resize(noise, (200, 200), interpolation=cv2.INTER_CUBIC)[..., None]
        return view_of(image[15:, :10:-1] if is_a_copy else image)

    rows = []
    for count in (1_000, 4_000, 16_000):
        began = time.perf_counter()
        views = list(parallel_map(view, range(count)))
        hashes = np.array([perceptual_hash(thumbnail(each)) for each in views])
        groups, pairs = related_within(Traces(list(map(str, range(count))), [[]] * count, hashes, views), scratch)
        found = {tuple(sorted(bond.rows)) for bond in (*groups, *pairs)}
        right = {(seed - 5, seed) for seed in range(9, count, 10)}
        seconds = time.perf_counter() - began
        rows.append(
            [f"{count:,}", f"{seconds:.1f} s", f"{len(found & right):,} of {len(right):,}", f"{len(found - right)}"]
        )
    return table(["images", "search", "copies found", "false pairs"], rows)
