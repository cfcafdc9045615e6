"""Losses, in fp32. Each is a mean over images, so splitting a batch over ranks or parts changes nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.config.schema import LossConfig
from cloudseg.models.network import Output
from cloudseg.models.pooling import averaged_to
from cloudseg.system.plugins import call, import_path

Term = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def dice_loss(logits: torch.Tensor, masks: torch.Tensor, smooth: float = 0, present_only: bool = False) -> torch.Tensor:
    """One minus soft Dice for each (image, class), as in the metric. With `present_only`, empty masks cost nothing.

    `smooth` is a share of the image, counted as agreed on both sides. Without it, a false mask costs about the same
    whatever its size, so nothing pushes it towards empty, and the model learns to draw every class everywhere.
    """
    agreed = 1 + smooth * masks.shape[2] * masks.shape[3]
    probabilities = logits.sigmoid()
    overlap, predicted, true = (each.sum((2, 3)) for each in (probabilities * masks, probabilities, masks))
    losses = 1 - (2 * overlap + agreed) / (predicted + true + agreed)
    return (losses * (true > 0) if present_only else losses).mean()


def focal_loss(logits: torch.Tensor, masks: torch.Tensor, gamma: float) -> torch.Tensor:
    # The clamp keeps the gradient finite at a perfect prediction when gamma is below 1.
    miss = (logits.sigmoid() - masks).abs().clamp_min(1e-8)
    return (miss**gamma * F.binary_cross_entropy_with_logits(logits, masks, reduction="none")).mean()


class Criterion(nn.Module):
    """The weighted sum of the terms that the config asks for."""

    def __init__(self, config: LossConfig) -> None:
        super().__init__()
        self.custom: Any = config.custom and call(
            import_path(config.custom, "loss.custom"), config.custom, **config.args
        )
        terms: list[tuple[float, Term]] = [
            (config.bce, F.binary_cross_entropy_with_logits),
            (config.dice, partial(dice_loss, smooth=config.smooth, present_only=config.dice_on == "present")),
            (config.focal, partial(focal_loss, gamma=config.gamma)),
        ]
        self.terms = [(weight, term) for weight, term in terms if weight]
        if callable(self.custom):
            # Other people's losses often call `view`, which channels-last logits would refuse.
            self.terms.append((1.0, lambda logits, masks: self.custom(logits.contiguous(), masks)))
        self.head_weight = config.head

    def forward(self, output: Output, masks: torch.Tensor) -> torch.Tensor:
        if output.logits.shape != masks.shape:  # A coarse head is judged at its own stride.
            masks = averaged_to(masks, output.logits.shape[2:])
        losses = [weight * term(output.logits, masks) for weight, term in self.terms]
        if output.head is not None and self.head_weight:
            present = (masks.amax((2, 3)) > 0).float()
            losses.append(self.head_weight * F.binary_cross_entropy_with_logits(output.head, present))
        return torch.stack(losses).sum()
