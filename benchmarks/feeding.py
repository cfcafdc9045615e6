"""How well a whole command overlaps the host's work with a GPU's. The GPU is a network that sleeps as a T4 would work.

Its times are reckoned from the operations, at 12 TFLOP/s in fp16, for images of 256x384.
"""

import shutil
import sys
from pathlib import Path

from benchmarks.host import COMPETITION
from benchmarks.releases import Lines, timed
from benchmarks.timing import linked
from cloudseg.system.console import duration, table

_COMMON = ["model.arch=sleeping_network.Sleeping", "fold=all", "resize=256x384"]
_UNET = ["augment=flips", "trainer.batch_size=32", "trainer.validate_every=1000"]
CASES = {
    "`instant`": (["experiment=instant"], 1.6, 0.04),
    "a resnet34 U-Net, 1 epoch": ([*_UNET, "trainer.epochs=1"], 0, 1.9),
    "the same, 3 epochs": ([*_UNET, "trainer.epochs=3"], 0, 1.9),
}
"""The settings, and the milliseconds of an image in stored layers and in the rest."""


def slept(root: Path, folder: Path, settings: list[str], encoder: float, head: float) -> Lines:
    times = f"model.args.encoder={encoder}", f"model.args.head={head}"
    places = f"data.root={root.absolute()}", f"cache.dir={folder / 'cache'}", f"output={folder / 'runs'}"
    lines = timed(["train", *places, *settings, *_COMMON, *times], program=[sys.executable, "-m", "as_if_on_a_gpu"])
    shutil.rmtree(folder)
    return lines


def feeding(source: Path, scratch: Path, share: float = 1) -> str:
    """`share` is of the competition's images."""
    root = linked(source, scratch / "competition", *(round(share * each) for each in COMPETITION))
    rows = []
    for name, (settings, *times) in CASES.items():
        host = slept(root, scratch / "feeding", settings, 0, 0)[-1][0]
        *_, (_, last), (whole, _) = slept(root, scratch / "feeding", settings, *times)
        device = float(last.split()[-2])
        rows.append([name, *map(duration, (host, device, whole)), f"{whole / max(host, device):.2f}x"])
    return table(["five folds and the submission", "the host", "the device", "together", "over the longer"], rows)
