"""`trainer.self_training`: the network labels a batch's ignored pixels, and then learns them in a harder view.

This is FixMatch (Sohn et al. 2020) with CutMix as its strong augmentation. Nothing here waits for the device.
"""

from typing import Any

import numpy as np
import torch

from cloudseg.loading.host import Batch
from cloudseg.models.network import Network, at_size
from cloudseg.runtime.hardware import Hardware

_SURE = 0.9
_NOISE = 0.2
"""The most, in standard deviations of the normalised pixels."""


@torch.no_grad()
def with_own_labels(batch: Batch, network: Network, hardware: Hardware) -> Batch:
    """The masks end with that of the ignored pixels. Those that the network is unsure of stay ignored."""
    images, masks = batch
    with hardware.autocast():
        logits = network(images).logits[: len(images)]
    found = network.probabilities(at_size(logits, masks.shape[2:]))
    taken = masks[:, -1:] * (torch.maximum(found, 1 - found) > _SURE).all(1, keepdim=True)
    masks = masks + torch.cat([taken * found.round(), -taken], dim=1)

    strength = torch.rand(len(images), *[1] * (images.ndim - 1), device=images.device)
    images = images + _NOISE * strength * torch.randn_like(images)
    for item in range(1, len(images), 2):
        size = np.array(images.shape[-2:])
        sides = np.rint(size * np.random.uniform(0.25, 0.75)).astype(int)
        starts = np.random.randint(size - sides + 1)
        box: Any = ..., *map(slice, starts, starts + sides)
        images[item][box], masks[item][box] = images[item - 1][box], masks[item - 1][box]
    return images, masks
