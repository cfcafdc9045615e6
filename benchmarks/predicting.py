"""`cloudseg predict`, from JPEGs to a CSV, beside its floors and a plain script."""

from collections import deque
from pathlib import Path

import cv2
import numpy as np
import torch

import cloudseg
from benchmarks.timing import DEVICE, durations, linked
from cloudseg.cli.main import execute
from cloudseg.system.console import table
from cloudseg.system.threads import parallel_map

MODELS = {"the default Unet at 320x480": ["resize=320x480"], "`quick` at 128x192": ["experiment=quick"]}
SUBMITTED = (350, 525)
_BATCH = 16


def predicting(source: Path, root: Path, scratch: Path, rounds: int = 1) -> str:
    """One fold in fp32. cloudseg's rows include loading the model; the others start with it loaded."""
    few = linked(source, scratch / "few", 10)
    columns = [
        _times(few, root / "train_images", scratch / str(number), each, rounds)
        for number, each in enumerate(MODELS.values())
    ]
    rows = []
    for name in columns[0]:
        ratios = (
            each[name] / max(each["the forward passes alone"], each["`cv2.imread` alone, on all cores"])
            for each in columns
        )
        rows.append([name, *(f"{each[name]:.1f} s ({ratio:.2f}x)" for each, ratio in zip(columns, ratios))])
    return table(
        [f"{len(list(root.glob('train_images/*')))} images; in brackets, against the higher floor", *MODELS], rows
    )


def _times(data: Path, images: Path, folder: Path, settings: list[str], rounds: int) -> dict[str, float]:
    places = [f"data.root={data}", f"cache.dir={folder}", f"output={folder}"]
    run = cloudseg.train(*places, *settings, "trainer.epochs=1", "trainer.cpu_bf16=false", "folds=2")
    assert execute(["pack", str(run.path), "--out", str(folder / "pack"), "--onnx"]) == 0
    files = sorted(images.iterdir())
    (network,) = cloudseg.load(run).predictors[0].backend.forward.networks
    size = run.config.tier.size
    batch = torch.randn(_BATCH, 3, *size, device=DEVICE)

    @torch.no_grad()
    def forward() -> None:
        for first in range(0, len(files), _BATCH):
            network(batch[: len(files) - first]).logits.sum().item()

    @torch.no_grad()
    def plain() -> None:
        mean, std = (np.float32(values) for values in network.normalisation.values())
        with (folder / "plain.csv").open("w") as out:
            for first in range(0, len(files), _BATCH):
                part = files[first : first + _BATCH]
                pixels = [cv2.resize(cv2.imread(str(file)), size[::-1], interpolation=cv2.INTER_AREA) for file in part]
                inputs = torch.from_numpy((np.float32(pixels)[..., ::-1] / 255 - mean) / std).permute(0, 3, 1, 2)
                for file, maps in zip(part, network(inputs.to(DEVICE)).logits.sigmoid().cpu().numpy()):
                    for label, plane in enumerate(maps):
                        flat = np.r_[0, (cv2.resize(plane, SUBMITTED[::-1]) > 0.5).T.ravel(), 0]
                        runs = np.flatnonzero(flat[1:] != flat[:-1]) + 1
                        runs[1::2] -= runs[::2]
                        out.write(f"{file.name}_{label},{' '.join(map(str, runs))}\n")

    def predict(model: Path) -> None:
        assert execute(["predict", str(model), "--images", str(images), "--out", str(folder / "out.csv")]) == 0

    with torch.no_grad():
        network(batch)
    jobs = {
        "the forward passes alone": forward,
        "`cv2.imread` alone, on all cores": lambda: deque(parallel_map(cv2.imread, map(str, files)), maxlen=0),
        "a plain script": plain,
        "`cloudseg predict`": lambda: predict(run.path),
        "the same from an ONNX pack": lambda: predict(folder / "pack"),
    }
    return durations(jobs, rounds)
