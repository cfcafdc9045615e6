"""CutMix: a box of another item replaces the same box of this one, in the input and in the masks.

The other item is drawn from the whole store, and not from the batch. So an item looks the same however its batch is
split over ranks or parts, and after a resume.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch


@dataclass(frozen=True)
class CutMix:
    """One epoch's draws, with a row for each item of the store."""

    mixed: np.ndarray
    """(items,) booleans: whether the item gets a box."""
    partners: np.ndarray
    """(items,) the item that its box comes from."""
    boxes: np.ndarray
    """(items, 2, 2): the box's (top, left) and (bottom, right), as shares of the image."""

    @staticmethod
    def draw(share: float, random: np.random.Generator, count: int) -> "CutMix":
        """Draw each item's box. As in the paper, area and centre are uniform, and the image's edges cut it off."""
        chance, area, *centre = random.random((4, count))
        partners = (np.arange(count) + random.integers(1, max(count, 2), count)) % max(count, 1)
        half = np.sqrt(area)[:, None] / 2
        boxes = np.stack([np.transpose(centre) - half, np.transpose(centre) + half], axis=1)
        return CutMix(chance < share, partners, boxes.clip(0, 1))

    def with_partners(self, items: np.ndarray) -> np.ndarray:
        """What to load for a batch: its items, and then the partners of those that are mixed."""
        return np.concatenate([items, self.partners[items[self.mixed[items]]]])

    def paste(self, items: np.ndarray, tensors: Sequence[torch.Tensor]) -> None:
        """Paste the boxes, in place, in tensors (B, ..., H, W) that were loaded for `with_partners(items)`.

        Boxes are rounded to the cells of the coarsest tensor, so that stored maps and their masks are cut alike.
        """
        coarsest = min(tuple(tensor.shape[-2:]) for tensor in tensors)
        targets = np.flatnonzero(self.mixed[items])
        boxes = np.rint(self.boxes[items[targets]] * coarsest) / coarsest
        for tensor in tensors:
            corners = np.rint(boxes * tensor.shape[-2:]).astype(int).tolist()
            for partner, (target, ((top, left), (bottom, right))) in enumerate(zip(targets, corners), len(items)):
                tensor[target, ..., top:bottom, left:right] = tensor[partner, ..., top:bottom, left:right]
