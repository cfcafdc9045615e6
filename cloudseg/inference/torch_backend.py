"""The torch back end of a Predictor."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from cloudseg.config.schema import TrainerConfig
from cloudseg.data.stores.records import Record
from cloudseg.geometry.resize import Size
from cloudseg.inference.predictor import InputBatch, Probabilities
from cloudseg.loading.device import to_device
from cloudseg.loading.host import Scratch, write_image
from cloudseg.loading.loader import scaling_for
from cloudseg.loading.maps import FLIPS
from cloudseg.models.network import Network, at_size
from cloudseg.runtime.hardware import Hardware
from cloudseg.system.errors import CloudsegError

_LARGEST_BATCH = 32  # trainer.batch_size may have been meant for many GPUs together.
# With fewer pixels in a batch, a GPU waits for Python, and a CPU for the weights to come from memory.
_BATCH_PIXELS = {"cuda": 2_500_000, "mps": 1_000_000, "cpu": 400_000}


class TorchBackend:
    """The mean of some networks, such as a run's folds, over `flips`, which are positions in `FLIPS`."""

    def __init__(
        self, networks: Sequence[Network], trainer: TrainerConfig, hardware: Hardware, flips: Sequence[int]
    ) -> None:
        self.networks = networks
        self.trainer = trainer
        self.hardware = hardware
        self.flips = flips
        self.normalisation = networks[0].normalisation if networks else {}
        self.scratch = Scratch()
        self.strict = True
        """Whether a probability that is not a number is an error. It would otherwise become 0 unseen."""

    def batch_size(self, size: Size) -> int:
        count = min(self.trainer.batch_size, _LARGEST_BATCH)
        count = max(count, min(_BATCH_PIXELS[self.hardware.device.type] // math.prod(size), 4 * count))
        return max(1, count // self.trainer.accumulate)

    def __call__(self, batch: InputBatch) -> list[Probabilities]:
        maps, heads = self.on_device(batch)
        return list(map(Probabilities, maps.cpu().numpy(), [None] * len(maps) if heads is None else heads.tolist()))

    @torch.no_grad()
    def on_device(self, batch: InputBatch) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The uint8 maps and the head's probabilities, still on the device."""
        images = normalised(batch.records, self.normalisation, self.hardware.device, self.scratch)
        total = torch.zeros((), device=images.device)
        heads = []
        for network in self.networks:
            network.eval()
            for flip in (FLIPS[each] for each in self.flips):
                with self.hardware.autocast():
                    logits, head = network(images.flip(flip) if flip else images)
                total = total + network.probabilities(at_size(logits.flip(flip), images.shape[2:]))
                heads += [] if head is None else [head.sigmoid()]
        self.check(total)
        maps = (total * (255 / len(self.networks) / len(self.flips))).round().to(torch.uint8).contiguous()
        return maps, torch.stack(heads).mean(0) if heads else None

    def check(self, probabilities: torch.Tensor) -> None:
        if self.strict and not probabilities.sum().isfinite():
            overflow = ", or with trainer.precision=fp32" if self.hardware.mixed else ""
            raise CloudsegError(
                "The model's predictions are not finite: training diverged. Train again with a lower trainer.lr "
                f"(now {self.trainer.lr:g}){overflow}."
            )


def normalised(
    batch: list[Record], normalisation: dict[str, Any], device: torch.device, scratch: Scratch
) -> torch.Tensor:
    """The batch as float32 (B, channels, H, W) on the device, with the same arithmetic as the loader's there."""
    size = batch[0].bits.shape[1:]
    channels = sum(frame.shape[2] for frame in batch[0].frames)
    scaling = scaling_for(**normalisation, channels=channels)
    if device.type == "cpu":
        images = np.empty((len(batch), channels, *size), np.float32)
        for record, image in zip(batch, images):
            write_image(record.frames, None, scaling.tolist(), image, scratch)
        return torch.from_numpy(images)
    pixels = torch.empty((len(batch), *size, channels), dtype=torch.uint8, pin_memory=device.type == "cuda")
    np.stack([record.image for record in batch], out=pixels.numpy())
    gain, offset = to_device(torch.from_numpy(scaling.T[:, :, None, None].astype(np.float32)), device)
    return torch.addcmul(offset, to_device(pixels, device).permute(0, 3, 1, 2).float(), gain)
