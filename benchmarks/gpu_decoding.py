"""Decoding JPEGs and shrinking them to a tier: on the GPU with nvJPEG, and on the CPU as cloudseg does."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F
from torchvision.io import decode_jpeg, read_file

from benchmarks.timing import DEVICE, TIER, durations
from cloudseg.data.formats.images import read_image
from cloudseg.geometry.resize import METHODS
from cloudseg.system.console import table
from cloudseg.system.threads import cores, parallel_map

_BATCH = 32


def decoding(root: Path) -> str:
    if DEVICE != "cuda":
        return "Decoding on a GPU: torch sees none here."
    paths = sorted((root / "train_images").iterdir())

    def decoded(batch: list[Path]) -> list[torch.Tensor]:
        return decode_jpeg([read_file(str(path)) for path in batch], device="cuda")

    def on_gpu() -> None:
        for first in range(0, len(paths), _BATCH):
            images = torch.stack(decoded(paths[first : first + _BATCH])).float()
            F.interpolate(images, TIER, mode="area").round().byte().cpu()

    def on_cpu(method: str, threads: int) -> None:
        reduction = METHODS[method].reduction((1400, 2100), TIER)
        list(parallel_map(lambda path: METHODS[method].shrink(read_image(path, reduction), TIER).size, paths, threads))

    jobs = {"nvJPEG, and an average on the GPU": on_gpu}
    for threads in dict.fromkeys([min(4, cores()), cores()]):
        jobs |= {f"`{method}` on {threads} cores": partial(on_cpu, method, threads) for method in ("area", "dct")}
    rows = [[name, f"{len(paths) / seconds:,.0f}"] for name, seconds in durations(jobs).items()]
    errors = np.abs(decoded(paths[:1])[0].permute(1, 2, 0).cpu().numpy().astype(int) - read_image(paths[0]))
    return (
        table(["full-size JPEGs to 320x480", "images/s"], rows)
        + f"\n\nIn one image, {errors.astype(bool).mean():.0%} of nvJPEG's values differ, by up to {errors.max()}."
    )
