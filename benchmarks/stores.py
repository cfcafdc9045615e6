"""Preparing stores, and reading from each kind."""

import tempfile
from functools import partial
from pathlib import Path

import albumentations as A
import cv2
import numpy as np
import torch

import cloudseg
from benchmarks.baselines import Files, Sample, data_loader, decode, policy
from benchmarks.timing import BATCH, DEVICE, TIER, durations, lead_row, rates
from cloudseg.config.schema import CacheConfig
from cloudseg.data.finding.layout import discover
from cloudseg.data.sources.source import open_source
from cloudseg.data.stores.prepare import stores_for
from cloudseg.geometry.resize import Tier, parse_size
from cloudseg.overrides.compose import to_config
from cloudseg.system.console import table
from cloudseg.system.threads import parallel_map


def preparing(root: Path, scratch: Path) -> str:
    config = to_config([f"data.root={root}"])
    files = Files(root)
    sizes = [parse_size(tier) for tier in config.tiers]
    indices = range(len(files))
    full = files.image(0).shape[:2]
    cells = [runs for image in files.runs for runs in image]

    def ours(tiers: list[Tier]) -> None:
        """From nothing: hashing, parsing, decoding and syncing to disk are all included."""
        cache = CacheConfig(tempfile.mkdtemp(dir=scratch))
        stores_for(open_source(discover(config.data), "train", cache.folder), tiers, cache)

    def plain() -> None:
        for size in sizes:
            list(parallel_map(partial(files.write_resized, size=size, folder=scratch), indices))

    def masks_at_full_size() -> None:
        for runs in cells:
            cv2.resize(decode(runs, full, np.uint8), TIER[::-1], interpolation=cv2.INTER_NEAREST_EXACT)

    paths = [str(root / "train_images" / name) for name in files.names]
    one_tier = {
        "imread": lambda: sum(parallel_map(lambda path: cv2.imread(path).size, paths)),
        "dct": lambda: ours([Tier(TIER, "dct")]),
    }
    masks = {"masks": masks_at_full_size, "runs": lambda: [cloudseg.rle2mask(runs, full, TIER).size for runs in cells]}
    six_tiers = {"plain": plain, "all": lambda: ours([Tier(size) for size in sizes])}
    took = durations(one_tier, rounds=9) | durations(masks) | durations(six_tiers)  # The first pair is close.
    each = 1000 / len(files)
    rows = [
        lead_row(
            "an image's masks: through full size, or from the RLE", took["masks"] * each, took["runs"] * each, "ms"
        ),
        lead_row("only `cv2.imread` on all cores, or preparing one tier with `dct`", took["imread"], took["dct"]),
        lead_row("six tiers with `area`: a threaded script for each, or `resize=all`", took["plain"], took["all"]),
    ]
    return table([f"{len(files)} images", "usual", "cloudseg", "lead"], rows)


def _bytes(store: cloudseg.Store) -> str:
    while hasattr(store, "parent"):
        store = store.parent
    files = store.path.iterdir() if hasattr(store, "path") else []
    return f"{sum(file.stat().st_size for file in files) / len(store) / 1000:,.0f} kB"


def stores(root: Path, scratch: Path) -> str:
    prepare = partial(cloudseg.prepare, root, cache_dir=scratch)
    files = Files(root)
    memmap = prepare(TIER)
    kinds = {
        "`memmap`": memmap,
        "`lmdb`, raw": prepare(TIER, cache_format="lmdb"),
        "`lmdb`, PNG": prepare(TIER, cache_format="lmdb", cache_codec="png"),
        "`lmdb`, JPEG": prepare(TIER, cache_format="lmdb", cache_codec="jpeg"),
        "`none`, `area`": prepare(TIER, cache_format="none"),
        "`none`, `dct`": prepare(TIER, "dct", cache_format="none"),
        "`Store.from_arrays`": cloudseg.Store.from_arrays(*map(np.stack, zip(*memmap))),
        "480x480 tiles of native `memmap`": prepare("native").tiles((480, 480), 240),
    }
    feeds = {name: partial(cloudseg.Loader, store, BATCH, True, DEVICE) for name, store in kinds.items()}
    found = rates(
        {**feeds, "cropping": lambda: data_loader(len(files), files.full, [A.RandomCrop(480, 480), *policy()])}, 2
    )
    rows = []
    for name, store in kinds.items():
        beside = (
            [f"{found['cropping']:,.1f}", f"{found[name] / found['cropping']:.0f}x"] if "tiles" in name else ["", ""]
        )
        rows.append([name, _bytes(store), f"{found[name]:,.0f}", *beside])
    return table(["store (320x480 unless said)", "disk an image", "items/s", "from full JPEGs", "lead"], rows)


def frames(root: Path, scratch: Path) -> str:
    files = Files(root)
    video = _frames(files, scratch / "video")
    store = cloudseg.prepare(video, (270, 480), cache_dir=scratch, frames=9)
    feeds = {
        f"cloudseg, at {_bytes(store)} a frame": partial(cloudseg.Loader, store, BATCH, True, DEVICE),
        "loading nine full frames, stacking, then shrinking": lambda: _stack_loader(video, len(files), False),
        "loading nine full frames, shrinking each, then stacking": lambda: _stack_loader(video, len(files), True),
    }
    found = rates(feeds, 2)
    ours = next(iter(found.values()))
    rows = [[name, f"{rate:,.1f}", f"{ours / rate:.1f}x"] for name, rate in found.items()]
    return table(["9-frame stacks, 1080x1920 to 270x480", "stacks/s", "cloudseg's lead"], rows)


def _frames(files: Files, root: Path) -> Path:
    """The same pictures at 1080x1920, as one sequence."""

    def write(index: int) -> None:
        image, masks = files.shrunk(index, (1080, 1920))
        cv2.imwrite(str(root / "images" / f"{index}.jpg"), image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
        cv2.imwrite(str(root / "masks" / f"{index}.png"), masks[..., 0])

    for folder in ("images", "masks"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    list(parallel_map(write, range(len(files))))
    return root


def _stack_loader(root: Path, count: int, shrink_first: bool) -> torch.utils.data.DataLoader:
    def read(index: int) -> Sample:
        paths = (root / "images" / f"{each}.jpg" for each in np.clip(np.arange(-4, 5) + index, 0, count - 1))
        loaded = [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in paths]
        if shrink_first:
            stack = cv2.merge([cv2.resize(frame, (480, 270)) for frame in loaded])
        else:
            stack = cv2.resize(cv2.merge(loaded), (480, 270))
        mask = cv2.imread(str(root / "masks" / f"{index}.png"), cv2.IMREAD_GRAYSCALE)
        return stack, cv2.resize(mask, (480, 270), interpolation=cv2.INTER_NEAREST)[..., None]

    return data_loader(count, read, policy(), channels=27)
