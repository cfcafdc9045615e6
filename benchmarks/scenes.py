"""Memory and time for one scene of up to a gigapixel, beside the floor and beside a plain script."""

import shutil
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import tifffile
import torch

from benchmarks.plain_scene import STEP, TILE, forward_pass
from benchmarks.whole import CLOUDSEG, peak_private_memory
from cloudseg.data.formats.images import open_raster
from cloudseg.geometry import tiles
from cloudseg.system.console import duration, table

SETTINGS = [
    *("model=light", "backbone=resnet18", "resize=native", "tiles=random", f"tiles.size={TILE}x{TILE}"),
    *(f"tiles.step={STEP}", "trainer.batch_size=8", "trainer.epochs=1", "trainer.cpu_bf16=true"),
]
_PIECE = 512
_LEVELS = (1, 4, 16)


def _pieces(monuseg: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """The corners of MoNuSeg's training images, with their masks."""
    pieces = []
    for mask_file in sorted(monuseg.glob("*/Binary_masks/*.png")):
        image_file = next(mask_file.parents[1].glob(f"Tissue_Images/{mask_file.name[:23]}*"))
        image, mask = cv2.imread(str(image_file), cv2.IMREAD_COLOR_RGB), cv2.imread(str(mask_file), 0) > 0
        corners = (np.s_[:_PIECE], np.s_[-_PIECE:])
        pieces += [
            (image[rows, columns], mask[rows, columns] * np.uint8(255)) for rows in corners for columns in corners
        ]
    return pieces


def write_slide(monuseg: Path, root: Path, side: int) -> None:
    """A mosaic as a pyramid of JPEG tiles, and its mask as a tiled TIFF. No part of it is blank."""
    pieces = _pieces(monuseg)
    chosen = np.random.default_rng(0).integers(len(pieces), size=(side // _PIECE,) * 2)

    def tiles_of(part: int, factor: int) -> Iterator[np.ndarray]:
        small = [cv2.resize(each[part], (_PIECE // factor,) * 2, interpolation=cv2.INTER_AREA) for each in pieces]
        for rows in np.array_split(chosen, max(1, len(chosen) // factor)):
            band = np.vstack([np.hstack([small[number] for number in row]) for row in rows])
            for top in range(0, len(band), 256):
                yield from (band[top : top + 256, left : left + 256] for left in range(0, band.shape[1], 256))

    for folder in ("images", "masks"):
        (root / folder).mkdir(parents=True)
    options = {"dtype": "uint8", "tile": (256, 256)}
    with tifffile.TiffWriter(root / "images" / "slide.tif", bigtiff=True) as file:
        for factor in _LEVELS:
            place = {"subifds": len(_LEVELS) - 1} if factor == 1 else {"subfiletype": 1}
            file.write(
                tiles_of(0, factor), shape=(side // factor, side // factor, 3), compression="jpeg", **options, **place
            )
    tifffile.imwrite(root / "masks" / "slide.tif", tiles_of(1, 1), shape=(side, side), compression="zlib", **options)


def _measured(*command: object) -> tuple[float, float]:
    began = time.perf_counter()
    return peak_private_memory(list(map(str, command))), time.perf_counter() - began


def _floor(run: Path, slide: Path, side: int) -> tuple[float, float]:
    """The seconds to decode the slide on all cores, and those of its forward passes at the best batch size."""
    began = time.perf_counter()
    raster = open_raster(slide)
    for band in raster.bands:
        raster.read(band)
    decoding = time.perf_counter() - began
    forward, each = forward_pass(run), []
    for batch in (1, 2, 4, 8):
        inputs = torch.randn(batch, 3, TILE, TILE).contiguous(memory_format=torch.channels_last)
        times = []
        for _ in range(96 // batch):
            began = time.perf_counter()
            forward(inputs)
            times.append((time.perf_counter() - began) / batch)
        each.append(statistics.median(times))
    return decoding, min(each) * len(tiles.corners((side, side), (TILE, TILE), STEP))


def scenes(monuseg: Path, scratch: Path, settings: list[str], sides: tuple[int, ...] = (4096, 16384, 32768)) -> str:
    columns = []
    for side in sides:
        folder = scratch / f"slide-{side}"
        write_slide(monuseg, folder / "set", side)
        places = f"data.root={folder / 'set'}", f"cache.dir={folder / 'cache'}", f"output={folder / 'runs'}"
        found = {"`train`, from raw files": _measured(*CLOUDSEG, "train", *places, *SETTINGS, *settings)}
        run, slide = next(folder.glob("runs/*/run.json")).parent, folder / "set" / "images" / "slide.tif"
        found["`predict`"] = _measured(
            *CLOUDSEG, "predict", run, "--images", slide, "--out", folder / "out", "--format", "geotiff"
        )
        found["a plain script"] = _measured(
            sys.executable, "-m", "benchmarks.plain_scene", run, slide, folder / "plain.tif"
        )
        cells = {name: f"{duration(seconds)}, {memory:,.0f} MB" for name, (memory, seconds) in found.items()}
        floor = _floor(run, slide, side)
        cells |= {"decoding alone": duration(floor[0]), "forward passes alone": duration(floor[1])}
        cells["`predict` over its floor"] = f"{found['`predict`'][1] / max(floor):.2f}x"
        columns.append(cells)
        shutil.rmtree(folder)
    header = ["time, peak private memory", *(f"{side:,}x{side:,}" for side in sides)]
    return table(header, [[name, *(each[name] for each in columns)] for name in columns[0]])
