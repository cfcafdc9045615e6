"""The loader beside the baselines and the peers, at each tier."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import albumentations as A
import numpy as np
from matplotlib.figure import Figure

import cloudseg
from benchmarks import peers
from benchmarks.baselines import Files, data_loader, policy, read_resized
from benchmarks.timing import BATCH, DEVICE, rates
from cloudseg.geometry.resize import Size, parse_size
from cloudseg.system.console import table
from cloudseg.system.threads import parallel_map

HEADLINE = "320x480"
OURS = "cloudseg"


def gather(store: cloudseg.Store) -> Iterator[list[np.ndarray]]:
    """The floor: one core copying images out of memory, and nothing else."""
    images = np.stack([image for image, _ in store])
    random = np.random.default_rng(0)
    out = np.empty((BATCH, *images.shape[1:]), np.uint8)
    while True:
        yield [images.take(random.integers(len(images), size=BATCH), axis=0, out=out, mode="clip")]


def feeds_at(root: Path, size: Size, scratch: Path) -> peers.Feeds:
    files = Files(root)
    store = cloudseg.prepare(root, size, cache_dir=scratch)
    resized = scratch / f"resized-{size[0]}"
    resized.mkdir(exist_ok=True)
    list(parallel_map(partial(files.write_resized, size=size, folder=resized), range(len(files))))
    usual = partial(data_loader, len(files))
    feeds: peers.Feeds = {
        "typical notebook": lambda: usual(partial(files.full, dtype=np.float32), [*policy(), A.Resize(*size)]),
        "shrink first": lambda: usual(partial(files.shrunk, size=size), policy()),
        "stride on the fly": lambda: usual(partial(files.strided, size=size), policy()),
        "resized files": lambda: usual(partial(read_resized, resized), policy()),
        OURS: lambda: cloudseg.Loader(store, BATCH, True, DEVICE),
        "cloudseg, uint8": lambda: cloudseg.Loader(store, BATCH, False, DEVICE, normalize=False),
        "bare gather": lambda: gather(store),
    }
    if DEVICE == "cuda":
        feeds["cloudseg, streamed"] = lambda: cloudseg.Loader(store, BATCH, True, DEVICE, resident=False)
    if size == parse_size(HEADLINE):
        feeds |= peers.dali(store, scratch / "dali") if peers.installed("nvidia.dali") else {}
        feeds |= peers.ffcv(store, scratch / "ffcv.beton") if peers.installed("ffcv") else {}
    return feeds


def measure(root: Path, tiers: list[str], scratch: Path, out: Path, seconds: float = 1.2) -> str:
    found = {}
    for tier in tiers:
        found[tier] = rates(feeds_at(root, parse_size(tier), scratch), seconds)
    headline = found.get(HEADLINE, found[tiers[0]])
    rows = []
    for name, rate in headline.items():
        ours = headline["cloudseg, uint8" if name.endswith(("uint8", "gather")) else OURS]
        speeds = (f"{each[name]:,.0f}" if name in each else "-" for each in found.values())
        rows.append([name, *speeds, f"{ours / rate:.1f}x"])
    _chart(found, out / "loaders.svg")
    return table(["images/s", *tiers, f"cloudseg's lead at {HEADLINE if HEADLINE in found else tiers[0]}"], rows)


def _chart(found: dict[str, dict[str, float]], path: Path) -> None:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.add_subplot(yscale="log", xlabel="tier", ylabel="images a second")
    for name in dict.fromkeys(name for each in found.values() for name in each):
        values = [each.get(name, np.nan) for each in found.values()]
        style = "--" if name.endswith(("uint8", "gather")) else "-"
        axes.plot(list(found), values, marker="o", linestyle=style, linewidth=3 if name == OURS else 1.2, label=name)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False, title="dashed: no augmentation")
    figure.savefig(path, metadata={"Creator": None, "Date": None})
