"""Timing, and the data that is timed."""

import importlib.metadata
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from cloudseg.system.threads import cores

BATCH = 16
TIER = (320, 480)
ROUNDS = 3
_WARM_UP_WAVES = 3  # Until every buffer in a loader's queue has been touched once.
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def rates(feeds: Mapping[str, Callable[[], Iterable[Any]]], seconds: float) -> dict[str, float]:
    """Images a second for each feed of (images, masks) epochs: the median of rounds that take turns.

    Each round starts its feed afresh, and leaves out its start-up and first batches.
    """
    found: dict[str, list[float]] = {name: [] for name in feeds}
    for _ in range(ROUNDS):
        for name, feed in feeds.items():
            found[name].append(_rate(endless(feed()), seconds))
    return {name: statistics.median(each) for name, each in found.items()}


def endless(source: Iterable[Any]) -> Iterator[Any]:
    while True:
        yield from source


def _rate(batches: Iterator[Any], seconds: float) -> float:
    # Workers finish in step, so start just after one wave and stop just after another.
    for _ in range(_WARM_UP_WAVES * cores()):
        next(batches)
    began = time.perf_counter()
    images = 0
    waves = 0
    while time.perf_counter() - began < seconds or waves < 2:
        for _ in range(cores()):
            batch = [torch.as_tensor(part).to(DEVICE, non_blocking=True) for part in next(batches)]
            images += len(batch[0])
        waves += 1
        if DEVICE == "cuda":
            torch.cuda.synchronize()
    return images / (time.perf_counter() - began)


def turns(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Each job's seconds in each round."""
    found: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            began = time.perf_counter()
            job()
            found[name].append(time.perf_counter() - began)
    return found


def durations(jobs: Mapping[str, Callable[[], object]], rounds: int = ROUNDS) -> dict[str, float]:
    """Seconds for each job: the median of rounds that take turns."""
    return {name: statistics.median(each) for name, each in turns(jobs, rounds).items()}


def linked(source: Path, root: Path, count: int, test: int = 0) -> Path:
    """A set of any size in the competition's layout, made of links to the images of `source`."""
    if root.exists():
        return root
    rows: dict[str, list[str]] = {}
    with (source / "train.csv").open() as table:
        header = next(table)
        for line in table:
            rows.setdefault(line.partition(".jpg_")[0], []).append(line.rstrip() + "\n")
    names = list(rows)
    for folder, table_name, size in [
        ("train_images", "train.csv", count),
        ("test_images", "sample_submission.csv", test),
    ]:
        (root / folder).mkdir(parents=True)
        with (root / table_name).open("w") as table:
            table.write(header)
            for index in range(size):
                name = names[index % len(names)]
                (root / folder / f"{index}-{name}.jpg").symlink_to((source / "train_images" / f"{name}.jpg").absolute())
                table.writelines(f"{index}-{line}" for line in rows[name])
    return root


def machine() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, TypeError):
        processor = re.search("model name.*: (.*)", Path("/proc/cpuinfo").read_text())[1]  # type: ignore[index]
    versions = []
    for name in ("torch", "numpy", "opencv-python-headless", "albumentations", "ffcv", "nvidia-dali-cuda120"):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{name} {importlib.metadata.version(name)}")
    gpu = torch.cuda.get_device_name() if DEVICE == "cuda" else "no GPU"
    return f"{processor}, {cores()} cores, {gpu}; Python {platform.python_version()}, {', '.join(versions)}"


def lead_row(what: str, theirs: float, ours: float, unit: str = "s") -> list[str]:
    return [what, f"{theirs:.2f} {unit}", f"{ours:.2f} {unit}", f"{theirs / ours:.{2 if theirs < 2 * ours else 1}f}x"]
