"""A scene predicted as people write it by hand: rasterio windows, a batch of them at a time, and their centres kept.

Usage: python -m benchmarks.plain_scene RUN IMAGE OUT. It borrows a run's network, and nothing else of cloudseg.
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import rasterio
import torch
from rasterio.windows import Window

from cloudseg.models.saved import whole_network
from cloudseg.packs.load import open_models
from cloudseg.runtime.hardware import Hardware

TILE, STEP, BATCH = 512, 448, 8
_RIM = (TILE - STEP) // 2
_MEAN, _STD = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def forward_pass(run: Path) -> Callable[[torch.Tensor], torch.Tensor]:
    """The run's network, on the device and in the precision that `cloudseg predict` would use."""
    model = open_models([run], trust_code=False)
    (member,) = model.members
    hardware = Hardware.of(member.config.trainer)
    network = whole_network(member, member.weights[0], model.target)[0].place(hardware.device).eval()

    @torch.no_grad()
    def forward(images: torch.Tensor) -> torch.Tensor:
        with hardware.autocast():
            return network(images.to(hardware.device)).with_head_probabilities()[0].cpu()

    return forward


def main(run: Path, image: Path, out: Path) -> None:
    forward = forward_pass(run)
    with rasterio.open(image) as source:
        height, width = source.shape
        corners = [(top, left) for top in range(0, height, STEP) for left in range(0, width, STEP)]
        profile = {"crs": source.crs, "transform": source.transform, "tiled": True, "compress": "deflate"}
        with rasterio.open(out, "w", "GTiff", width, height, 1, dtype="uint8", **profile) as target:
            for first in range(0, len(corners), BATCH):
                batch = corners[first : first + BATCH]
                starts = np.clip(np.subtract(batch, _RIM), 0, (height - TILE, width - TILE)).tolist()
                pixels = np.stack([source.read(window=Window(left, top, TILE, TILE)) for top, left in starts])
                logits = forward(torch.from_numpy((pixels / np.float32(255) - _MEAN) / _STD))
                masks = torch.nn.functional.interpolate(logits.float(), (TILE, TILE), mode="bilinear")[:, 0] > 0
                for (top, left), (y, x), mask in zip(batch, starts, masks.numpy()):
                    centre = mask[top - y :, left - x :][:STEP, :STEP]
                    target.write(centre.astype(np.uint8), 1, window=Window(left, top, *centre.shape[::-1]))


if __name__ == "__main__":
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    main(*map(Path, sys.argv[1:]))
