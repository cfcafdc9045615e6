"""Fitting a step into a GPU's memory, by trying it. The batch, and so the update, stays the same."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import nn

from cloudseg.loading.host import Batch
from cloudseg.models.blocks import checkpoint_blocks
from cloudseg.models.surgery import allow_single_images
from cloudseg.system.console import say
from cloudseg.system.errors import counted

T = TypeVar("T")

_FOR_BATCHNORM = 4
"""Its statistics are noisy in fewer images, so blocks are checkpointed before a part gets smaller than this."""


class MemorySaver:
    """Each time that the memory runs out, it halves the parts of a batch, or has the blocks run twice."""

    def __init__(self, model: nn.Module, checkpoints: bool) -> None:
        self.model = model
        self.checkpoints = checkpoints
        self.largest: int | None = None
        """The most images that go through the model at once."""
        if checkpoints:
            checkpoint_blocks(model)

    @property
    def is_saving(self) -> bool:
        return bool(self.checkpoints or self.largest)

    def split(self, parts: Sequence[Batch]) -> Sequence[Batch]:
        if not self.largest:
            return parts
        counts = [math.ceil(len(masks) / self.largest) for _, masks in parts]
        return [each for part, count in zip(parts, counts) for each in zip(*(own.tensor_split(count) for own in part))]

    def fitted(self, work: Callable[[Sequence[Batch]], T], parts: Sequence[Batch]) -> T:
        """Call `work` on the parts, which adds to the gradients, until it fits."""
        while True:
            try:
                return work(pieces := self.split(parts))
            except torch.cuda.OutOfMemoryError:
                if not self._save_more(max(len(masks) for _, masks in pieces)):
                    raise
            self.model.zero_grad()  # Outside the handler, the error no longer holds the memory.
            torch.cuda.empty_cache()

    def limit(self, largest: int) -> None:
        self.largest = largest
        if largest <= 2:
            allow_single_images(self.model)

    def _save_more(self, failed: int) -> bool:
        if failed < 2 * _FOR_BATCHNORM and not self.checkpoints:
            self.checkpoints = True
            checkpoint_blocks(self.model)
            say(f"{counted(failed, 'image')} did not fit the GPU's memory, so blocks are checkpointed.")
        elif failed > 1:
            self.limit(largest := math.ceil(failed / 2))
            say(f"{failed} images did not fit the GPU's memory, so a batch goes through in parts of {largest}.")
        else:
            return False
        return True
