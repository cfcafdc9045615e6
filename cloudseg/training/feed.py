"""The Feed: this rank's share of each training batch, epoch by epoch."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from cloudseg.config.schema import AugmentConfig, TrainerConfig
from cloudseg.loading.host import Batch
from cloudseg.loading.loader import Loader
from cloudseg.runtime.ranks import Ranks
from cloudseg.system.errors import CloudsegError


def policy_for(augment: AugmentConfig, trainer: TrainerConfig, epoch: int) -> AugmentConfig:
    """One epoch's augmentation. The last epochs have no warp and no CutMix: images to predict are sharp and whole."""
    return replace(augment, shift=0, scale=0, rotate=0, tilt=0, cutmix=0) if trainer.is_sharp(epoch) else augment


class Feed:
    def __init__(self, loader: Loader, trainer: TrainerConfig, ranks: Ranks) -> None:
        if loader.batch_size < ranks.size:
            raise CloudsegError(
                f"A batch of {loader.batch_size} cannot be shared by {ranks.size} ranks. trainer.batch_size "
                "counts all ranks together: raise it, or lower trainer.devices."
            )
        self.loader = loader
        self.augment = loader.policy
        self.trainer = trainer
        self.ranks = ranks
        self.steps = min(len(loader), trainer.epoch_steps or len(loader))
        """The optimiser steps in each epoch."""
        self.batch_size = loader.batch_size
        """The items in a batch, over all ranks together."""
        self.parts = min(trainer.accumulate, loader.batch_size // ranks.size)
        """How many parts this rank's share of a batch is split into."""

    @property
    def epochs(self) -> int:
        return self.trainer.epoch_count

    @property
    def has_single_images(self) -> bool:
        """Whether a part may be just one image, which BatchNorm needs to be ready for."""
        return self.batch_size < 2 * self.ranks.size * self.parts

    def epoch(self, epoch: int, step: int) -> Iterator[list[Batch]]:
        """The parts of each batch of an epoch, from `step` on. Steps are counted over all epochs."""
        self.loader.policy = policy_for(self.augment, self.trainer, epoch)
        batches = self.loader.batches(epoch)[step - epoch * self.steps : self.steps]
        shares = [batch[self.ranks.rank :: self.ranks.size] for batch in batches]
        loaded = self.loader.load(epoch, [part for share in shares for part in np.array_split(share, self.parts)])
        return (list(islice(loaded, self.parts)) for _ in batches)
