"""Records as a normalised batch on a device, for prediction."""

from typing import Any

import numpy as np
import torch

from cloudseg.data.stores.records import Record
from cloudseg.loading.device import to_device
from cloudseg.loading.host import Scratch, write_image
from cloudseg.loading.loader import scaling_for


def normalised(
    batch: list[Record], normalisation: dict[str, Any], device: torch.device, scratch: Scratch
) -> torch.Tensor:
    """The batch as float32 (B, channels, *size) on the device, with the same arithmetic as the loader's there."""
    size = batch[0].bits.shape[1:]
    channels = sum(frame.shape[-1] for frame in batch[0].frames)
    scaling = scaling_for(**normalisation, channels=channels)
    if device.type == "cpu":
        images = np.empty((len(batch), channels, *size), np.float32)
        for record, image in zip(batch, images):
            write_image(record.frames, None, scaling.tolist(), image, scratch)
        return torch.from_numpy(images)
    pixels = torch.empty((len(batch), *size, channels), dtype=torch.uint8, pin_memory=device.type == "cuda")
    np.stack([record.image for record in batch], out=pixels.numpy())
    gain, offset = to_device(torch.from_numpy(scaling.T.reshape(2, -1, *[1] * len(size)).astype(np.float32)), device)
    return torch.addcmul(offset, to_device(pixels, device).movedim(-1, 1).float(), gain)
