"""The torch back end of a Predictor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import torch

from cloudseg.config.schema import TrainerConfig
from cloudseg.data.stores.batch import InputBatch
from cloudseg.geometry.flips import NO_FLIP, Flippable, flipped, sum_over_flips
from cloudseg.geometry.resize import Size
from cloudseg.loading.host import Scratch
from cloudseg.loading.normalised import normalised
from cloudseg.models.network import Network, at_size
from cloudseg.runtime.hardware import Hardware, in_fp32
from cloudseg.system.errors import Diverged

_LARGEST_BATCH = 32  # trainer.batch_size may have been meant for many GPUs together.
# With fewer pixels in a batch, a GPU waits for Python, and a CPU for the weights to come from memory.
_BATCH_PIXELS = {"cuda": 2_500_000, "mps": 1_000_000, "cpu": 400_000}
_COARSE = 100
"""Maps with this many times fewer values than the input has pixels are handed on as they are, and are kept so."""


@dataclass(frozen=True)
class InferenceOptions:
    """How a TorchBackend predicts."""

    trainer: TrainerConfig
    """The batch size follows that of training."""
    hardware: Hardware
    flips: Sequence[int] = NO_FLIP
    """The flips to average, as positions in `FLIPS`."""
    strict: bool = True
    """Whether a probability that is not a number is an error. It would otherwise become 0 unseen."""


class Forward(Protocol):
    """The pass through some networks, from pixels or from stored features."""

    def __call__(self, batch: InputBatch, flips: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The mean probabilities from 0 to 255, at the input's size or coarser, and the head's from 0 to 1."""


class PixelForward:
    """Images through whole networks, such as those of a run's folds."""

    def __init__(self, networks: Sequence[Network], hardware: Hardware) -> None:
        self.networks = networks
        self.hardware = hardware
        self.normalisation = networks[0].normalisation
        self.scratch = Scratch()

    def __call__(self, batch: InputBatch, flips: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor | None]:
        images = normalised(batch.records, self.normalisation, self.hardware.device, self.scratch)

        def run(network: Network, flip: int) -> list[tuple[torch.Tensor, torch.Tensor | None]]:
            with self.hardware.autocast():
                return [network.eval()(flipped(images, flip)).with_head_probabilities()]

        def probabilities(logits: torch.Tensor) -> torch.Tensor:
            return self.networks[0].probabilities(at_size(logits, batch.size))

        total = sum_over_flips(
            Flippable(partial(run, each), flips, probabilities, 1, each.task.has_directions) for each in self.networks
        )
        return total.maps * (255 / total.terms), total.head


@dataclass
class TorchBackend:
    forward: Forward
    options: InferenceOptions
    most: int | None = None
    """The largest batch, once the GPU has run out of memory on a larger one."""

    @property
    def on_cpu(self) -> bool:
        return self.options.hardware.device.type == "cpu"

    def batch_size(self, size: Size) -> int:
        trainer = self.options.trainer
        count = min(trainer.batch_size, _LARGEST_BATCH)
        count = max(count, min(_BATCH_PIXELS[self.options.hardware.device.type] // math.prod(size), 4 * count))
        return max(1, min(count // trainer.accumulate, self.most or count))

    @torch.no_grad()
    def __call__(self, batch: InputBatch) -> tuple[torch.Tensor, torch.Tensor | None]:
        count = len(batch.records)
        if count <= (self.most or count):
            try:
                return self._at_once(batch)
            except torch.cuda.OutOfMemoryError:
                if count == 1:
                    raise
            self.most = math.ceil(count / 2)  # Outside the handler, the error no longer holds the memory.
            torch.cuda.empty_cache()
        maps, heads = zip(*map(self, batch.halves()))
        return torch.cat(maps), None if heads[0] is None else torch.cat(heads)

    def _at_once(self, batch: InputBatch) -> tuple[torch.Tensor, torch.Tensor | None]:
        options = self.options
        levels, head = self.forward(batch, options.flips)
        if options.strict and not _are_finite(levels, head):
            if options.hardware.precision == "fp16":  # It ends at 65,504, which a sound model's activations may pass.
                with in_fp32():
                    levels, head = self.forward(batch, options.flips)
            if not _are_finite(levels, head):
                overflow = ", or with trainer.precision=fp32" if options.hardware.mixed else ""
                raise Diverged(
                    "The model's predictions are not finite: training diverged. Train again with a lower trainer.lr "
                    f"(now {options.trainer.lr:g}){overflow}."
                )
        if len(batch.size) == 2 and _COARSE * math.prod(levels.shape[2:]) <= math.prod(batch.size):
            return levels.contiguous(), head
        return at_size(levels.contiguous(), batch.size).round_().to(torch.uint8), head

    def to_host(self, values: torch.Tensor) -> np.ndarray:
        return values.cpu().numpy()


def _are_finite(levels: torch.Tensor, head: torch.Tensor | None) -> bool:
    return bool((levels.sum() if head is None else levels.sum() + head.sum()).isfinite())
