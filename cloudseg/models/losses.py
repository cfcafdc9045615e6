"""Losses, in fp32. Each is a mean over images, so splitting a batch over ranks or parts changes nothing."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.config.schema import LossConfig
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.geometry.resize import Size
from cloudseg.models.lovasz import lovasz_extension
from cloudseg.models.output import Output
from cloudseg.models.pooling import averaged_to
from cloudseg.models.scribbles import nearest_to_background
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.plugins import call, import_path

Term = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
ExtraLoss = Callable[[torch.Tensor, torch.Tensor, Sequence[float]], torch.Tensor]
"""A task's own term. It takes all the logits and masks, and the height and width of their cells in pixels."""

_CERTAIN = 30.0
"""A logit at which a probability is 0 or 1, as far as float32 can tell."""


def _pixel_axes(maps: torch.Tensor) -> tuple[int, ...]:
    return tuple(range(2, maps.ndim))


def dice_loss(
    probabilities: torch.Tensor,
    masks: torch.Tensor,
    smooth: float = 0,
    present_only: bool = False,
    weights: torch.Tensor | None = None,
) -> torch.Tensor:
    """One minus soft Dice for each (image, class), as in the metric. With `present_only`, empty masks cost nothing.

    `smooth` is a share of the image, counted as agreed on both sides. Without it, a false mask costs about the same
    whatever its size, so nothing pushes it towards empty, and the model learns to draw every class everywhere.
    """
    agreed = 1 + smooth * math.prod(masks.shape[2:])
    overlap, predicted, true = (each.sum(_pixel_axes(each)) for each in (probabilities * masks, probabilities, masks))
    losses = 1 - (2 * overlap + agreed) / (predicted + true + agreed)
    losses = losses * (true > 0) if present_only else losses
    return (losses if weights is None else losses * weights).mean()


class LossTerms(nn.Module):
    """The terms under a sigmoid, which a task may override. Every method takes logits and masks."""

    weights: torch.Tensor | None

    def __init__(self, config: LossConfig, weights: torch.Tensor | None) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("weights", weights)

    def by_pixel(self, masks: torch.Tensor) -> torch.Tensor | None:
        return None if self.weights is None else self.weights.view(-1, *[1] * (masks.ndim - 2))

    def probabilities(self, logits: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        return logits.sigmoid()

    def bce(self, logits: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        return F.binary_cross_entropy_with_logits(logits, masks, self.by_pixel(masks))

    def dice(self, logits: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        present_only = self.config.dice_on == "present"
        return dice_loss(self.probabilities(logits, masks), masks, self.config.smooth, present_only, self.weights)

    def focal(self, logits: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        # The clamp keeps the gradient finite at a perfect prediction when gamma is below 1.
        miss = (logits.sigmoid() - masks).abs().clamp_min(1e-8)
        losses = F.binary_cross_entropy_with_logits(logits, masks, self.by_pixel(masks), reduction="none")
        return (miss**self.config.gamma * losses).mean()

    def lovasz(self, logits: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        truth = masks.round().flatten(2)
        losses = lovasz_extension((1 - logits.flatten(2) * (2 * truth - 1)).relu(), truth)
        return (losses if self.weights is None else losses * self.weights).mean()


class Criterion(nn.Module):
    """The weighted sum of the terms that the config asks for.

    It takes masks with all of the target's planes. A model with several heads gives their logits one batch after
    another, and each is judged alone. `size` is that of the input, if the masks come at another.
    """

    nothing: torch.Tensor
    """The classes' masks at a pixel of the background."""

    def __init__(
        self, config: LossConfig, target: Target, class_weights: Sequence[float] = (), size: Size | None = None
    ) -> None:
        super().__init__()
        self.extra, self.classes, self.size = target.task.extra_loss(), len(target.classes), size
        self.custom: Any = config.custom and call(
            import_path(config.custom, "loss.custom"), config.custom, **config.args
        )
        weights = torch.tensor(class_weights, dtype=torch.float32) if class_weights else None
        self.by_name = target.task.loss_terms(config, weights) or LossTerms(config, weights)
        names = "bce", "dice", "focal", "lovasz"
        self.terms: list[tuple[float, Term]] = [
            (getattr(config, name), getattr(self.by_name, name)) for name in names if getattr(config, name)
        ]
        if callable(self.custom):
            # Other people's losses often call `view`, which channels-last logits would refuse.
            self.terms.append((1.0, lambda logits, masks: self.custom(logits.contiguous(), masks)))
        self.ignores = target.ignores
        self.scribbles = config.scribbles * target.ignores
        is_background = [label not in target.foreground for label in range(self.classes)]
        self.register_buffer("nothing", torch.tensor(is_background, dtype=torch.float32))
        self.head_weight, self.auxiliary_weight = config.head, config.auxiliary

    def forward(self, output: Output, masks: torch.Tensor) -> torch.Tensor:
        loss = self._of_one(output.logits, output.head, masks)
        for logits in output.auxiliary if self.auxiliary_weight else ():
            loss = loss + self.auxiliary_weight / len(output.auxiliary) * self._of_one(logits, None, masks)
        return loss

    def _of_one(self, logits: torch.Tensor, head: torch.Tensor | None, masks: torch.Tensor) -> torch.Tensor:
        size = self.size or masks.shape[2:]
        if logits.shape[2:] != masks.shape[2:]:  # A coarse head is judged at its own stride.
            masks = averaged_to(masks, logits.shape[2:])
        if len(logits) > len(masks):
            masks = torch.cat([masks] * (len(logits) // len(masks)))
        losses = [self.scribbles * self._beyond_scribbles(logits, masks)] if self.scribbles else []
        if self.ignores:
            logits, masks = _without_ignored(logits, masks[:, :-1], masks[:, -1:])
        if self.extra:
            losses.append(self.extra(logits, masks, [whole / cells for whole, cells in zip(size, logits.shape[2:])]))
            logits, masks = logits[:, : self.classes], masks[:, : self.classes]
        losses += [weight * term(logits, masks) for weight, term in self.terms]
        if head is not None and self.head_weight:
            present = (masks.amax(_pixel_axes(masks)) > 0).float()
            losses.append(self.head_weight * F.binary_cross_entropy_with_logits(head[:, : masks.shape[1]], present))
        return torch.stack(losses).sum()

    def _beyond_scribbles(self, logits: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        """The cross-entropy of the unlabelled pixels that are taken for background."""
        nothing, ignored = self.nothing.view(-1, *[1] * (masks.ndim - 2)), masks[:, -1:]
        foreground = (masks[:, : self.classes] * (1 - nothing)).amax(1, keepdim=True)
        far = ignored * nearest_to_background((1 - ignored - foreground).clamp_min(0), foreground)
        return self.by_name.bce(*_without_ignored(logits[:, : self.classes], far * nothing, 1 - far))


def _without_ignored(logits: torch.Tensor, masks: torch.Tensor, ignored: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Logits and masks that agree on "no class" at the ignored pixels, so that no loss or gradient comes from there.

    A coarse cell is left out if most of it is ignored, and else is judged on the rest.
    """
    kept = ignored <= 0.5
    return torch.where(kept, logits, -_CERTAIN), masks * kept / (1 - ignored).clamp_min(0.5)


def class_weights(config: LossConfig, catalog: Catalog) -> list[float]:
    """`loss.class_weights` as a number for each map that the terms judge, or none."""
    given = config.class_weights
    if given is None:
        return []
    if given == "balanced":  # ENet's weights, which are bounded however rare a class is.
        weights = 1 / np.log(1.02 + catalog.shares)
        given = (weights / np.average(weights, weights=catalog.shares + 1e-9)).tolist()
    numbers = isinstance(given, list) and all(isinstance(each, int | float) and each >= 0 for each in given)
    if not numbers or len(given) != len(catalog.classes):
        raise CloudsegError(
            f"loss.class_weights is balanced, or a number for each of {some(catalog.classes, 20)}; got {given}."
        )
    task = catalog.target.task
    return given if task.extra_loss() else [*given, *[1.0] * task.extra_maps]
