"""Whole commands: their memory as the data grows, and the time from raw files to a verdict."""

import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.timing import DEVICE, durations, linked
from cloudseg.system.console import table

CLOUDSEG = [sys.executable, "-m", "cloudseg"]
LIGHT = ["experiment=quick", "resize=64x96", "trainer.cpu_bf16=false"]


def peak_private_memory(command: list[str]) -> float:
    """In MB, on Linux. Mapped files do not count: the system takes their pages back when it needs them."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        with suppress(OSError, TypeError):
            peak = max(peak, int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]))  # type: ignore[index]
        time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak / 1000


def memory(source: Path, scratch: Path, count: int = 370) -> str:
    peaks: dict[str, list[float]] = {}
    for images in (count, 10 * count):
        root = linked(source, scratch / f"memory-{images}", images, images)
        data = [f"data.root={root}", f"cache.dir={scratch}", "downsample=dct", "trainer.epochs=1"]
        runs = scratch / f"runs-{images}"

        def measure(name: str, *arguments: str) -> None:
            peaks.setdefault(name, []).append(peak_private_memory([*CLOUDSEG, *arguments]))

        measure("prepare", "prepare", *data, *LIGHT)
        measure("train", "train", *data, *LIGHT, f"output={runs}")
        measure("submit", "submit", str(next(runs.glob("*/run.json")).parent), "--out", str(scratch / "out.csv"))
        run = str(next(runs.glob("*/run.json")).parent)
        measure("predict", "predict", run, "--images", str(root / "test_images"), "--out", str(scratch / "out.csv"))
        measure("train experiment=instant", "train", *data, "experiment=instant", "resize=112x168", f"output={runs}")
    rows = [
        [f"`{name}`", f"{small:,.0f} MB", f"{large:,.0f} MB", f"{large / small:.2f}x"]
        for name, (small, large) in peaks.items()
    ]
    return table(["peak private memory", f"{count} + {count} test images", "ten times as many", "growth"], rows)


def scale(scratch: Path) -> str:
    """Tiny images, so that the table and the bookkeeping are what is timed."""
    from cloudseg.data.sources.demo import write_demo

    write_demo(scratch / "tiny", 40, 1, (64, 96))
    rows = []
    for images in (5546, 55460):
        root = linked(scratch / "tiny", scratch / f"scale-{images}", images)
        began = time.perf_counter()
        peak = peak_private_memory([*CLOUDSEG, "prepare", f"data.root={root}", "resize=32x48", f"cache.dir={scratch}"])
        seconds = time.perf_counter() - began
        size = (root / "train.csv").stat().st_size
        rows.append([f"{4 * images:,}", f"{size / 1e6:.0f} MB", f"{seconds:.1f} s", f"{peak:.0f} MB"])
    return table(["rows", "table", "reading and preparing", "peak private memory"], rows)


def verdict(root: Path, scratch: Path, epochs: int = 2) -> str:
    """Two arms, three folds, the same model and schedule. Each side starts from the raw files."""

    def ours() -> None:
        shutil.rmtree(scratch / "verdict", ignore_errors=True)
        places = [f"data.root={root}", f"cache.dir={scratch / 'verdict'}", f"output={scratch / 'verdict'}"]
        sweep = ["downsample=area,linear", "folds=3", "fold=all", f"trainer.epochs={epochs}"]
        subprocess.run([*CLOUDSEG, "train", "-m", *places, *LIGHT, *sweep], check=True, stdout=subprocess.DEVNULL)

    script = [sys.executable, "-m", "benchmarks.plain_script", str(root), str(epochs)]
    took = durations({"plain": lambda: subprocess.run(script, check=True, stdout=subprocess.DEVNULL), "ours": ours}, 1)
    row = [f"{len(list((root / 'train_images').iterdir()))} images, 2 arms, 3 folds, {epochs} epochs at 64x96"]
    row += [f"{took['plain'] / 60:.2f} min", f"{took['ours'] / 60:.2f} min", f"{took['plain'] / took['ours']:.1f}x"]
    return table(["raw files to a verdict", "a plain script", "cloudseg", "lead"], [row])


def sweep(source: Path, scratch: Path, images: int) -> str:
    """Two arms of three folds by stage, from raw files, with the competition's share of test images."""
    root = linked(source, scratch / "with-test", images, 2 * images // 3)
    out = scratch / "sweep"
    model = ["resize=320x480"] if DEVICE == "cuda" else LIGHT
    settings = [*model, "downsample=area,linear", "folds=3", "fold=all", "trainer.epochs=2"]
    places = [f"data.root={root}", f"cache.dir={out}", f"output={out}", "backbone.pretrained=false"]
    command = [sys.executable, "-m", "benchmarks.stages", *places, *settings]
    stages = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return f"`{' '.join(settings)}` on {images:,} images and {2 * images // 3:,} to predict:\n\n{stages.strip()}"
