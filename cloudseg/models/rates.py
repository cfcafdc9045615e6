"""How fast a pretrained encoder may learn, by its family."""

import math
from typing import NamedTuple

from torch import nn

from cloudseg.config.schema import TrainerConfig
from cloudseg.models.blocks import blocks_of

_USUAL_SHARE = 0.5
_GENTLE = 1e-4
_DECAY, _BLOCKS = 0.8, 12
"""EoMT's and RF-DETR's decay. A deeper transformer gets the same fall from its last block to its first."""


class Rates(NamedTuple):
    most: float = math.inf
    """The highest rate of Adam at which its last block keeps what it has learned."""
    decay: float = 1
    """Each earlier block's rate, as a share of the next one's."""

    def under(self, trainer: TrainerConfig) -> tuple[float, float]:
        """`trainer.encoder_lr_scale` and `trainer.layer_decay`. Whoever sets the first gets no decay unasked."""
        if trainer.encoder_lr_scale is not None:
            return trainer.encoder_lr_scale, trainer.layer_decay or 1
        is_like_adam = trainer.optimizer == "soap" or "adam" in trainer.optimizer.lower()
        is_too_fast = is_like_adam and _USUAL_SHARE * trainer.lr > self.most
        return self.most / trainer.lr if is_too_fast else _USUAL_SHARE, trainer.layer_decay or self.decay


def rates_for(encoder: nn.Module, is_transformer: bool) -> Rates:
    """A CNN with BatchNorm bears ten times the rate that ConvNeXt and the transformers, which have LayerNorm, do."""
    if is_transformer:
        return Rates(_GENTLE, _DECAY ** (_BLOCKS / max(len(blocks_of(encoder)), _BLOCKS)))
    return Rates(_GENTLE) if any(isinstance(each, nn.LayerNorm) for each in encoder.modules()) else Rates()
