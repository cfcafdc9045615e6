"""The loss of the maps that follow the classes'. Its targets come from the augmented numbers, on their own device."""

from collections.abc import Sequence

import torch
from torch.nn import functional as F

from cloudseg.models.losses import dice_loss
from cloudseg.tasks.objects.decoding import CORES, DIRECTIONS, EXPECTED_IOU, LONG, REACH, SHORT
from cloudseg.tasks.objects.targets import BITS

_OUTLINES, _EXPECTED_IOU, _DICE = 0.3, 0.25, 0.25
"""The terms' weights, beside 1 for the cross-entropy of the cores and the overlaps."""


def object_loss(logits: torch.Tensor, masks: torch.Tensor, cell: Sequence[float]) -> torch.Tensor:
    """The classes' own loss is a mean over them, so this one shrinks as they grow in number, to keep the balance."""
    drawn, true = logits[:, CORES:EXPECTED_IOU], masks[:, -BITS - 2 : -BITS]
    total = F.binary_cross_entropy_with_logits(drawn, true) + _DICE * dice_loss(
        drawn.sigmoid(), true, present_only=True
    )

    numbers = _numbers(masks[:, -BITS:])
    reach = _true_reach(numbers, cell)
    # At full size, a ninth of the pixels are judged. The step is odd, since decoders give 2x2 pixels at a time.
    step = 3 if max(cell) < 2 else 1
    logits, numbers, reach = (each[..., ::step, ::step].flatten(2) for each in (logits, numbers, reach))
    inside, numbers = (numbers[:, 0] > 0).float(), numbers[:, 0]

    found = SHORT * torch.expm1(LONG * logits[:, REACH].sigmoid())
    shared, spanned = (each[:, :4] + each[:, 4:].flip(1) for each in (found.minimum(reach), found.maximum(reach)))
    errors = (spanned / (shared + 0.01)).log().mean(1)
    areas = inside.new_zeros(len(inside), 2**BITS).scatter_add_(1, numbers, inside).gather(1, numbers)
    total = total + _OUTLINES * _mean(errors, inside * areas.clamp_min(1).rsqrt())  # Small objects weigh more.

    ious = (-2 * errors.detach()).exp() * inside
    misjudged = F.binary_cross_entropy_with_logits(logits[:, EXPECTED_IOU], ious, reduction="none")
    is_asked = logits[:, :CORES].detach().amax(1).sigmoid().maximum(inside)
    return torch.as_tensor((total + _EXPECTED_IOU * _mean(misjudged, is_asked)) / (masks.shape[1] - BITS - 2) ** 0.5)


def _mean(values: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """The mean over images of each one's weighted mean."""
    return ((values * weights).sum(1) / weights.sum(1).clamp_min(1)).mean()


def _numbers(bits: torch.Tensor) -> torch.Tensor:
    """(B, 1, H, W): the object that covers most of each cell, and else 0. The bits may have been averaged to cells."""
    powers = 2.0 ** torch.arange(BITS, device=bits.device)
    is_clear = (bits - 0.5).abs().amin(1, keepdim=True) > 0.1
    return ((bits.round() * powers[:, None, None]).sum(1, keepdim=True) * is_clear).long()


def _true_reach(numbers: torch.Tensor, cell: Sequence[float]) -> torch.Tensor:
    """(B, 8, H, W): how many pixels each cell's object reaches in each direction."""
    size = numbers.shape[2:]
    rows, columns = (torch.arange(count, device=numbers.device) * float(side) for count, side in zip(size, cell))
    along = torch.stack([(down * rows[:, None] + right * columns).flatten() for down, right in DIRECTIONS.tolist()])
    along = along.expand(len(numbers), -1, -1)
    owners = numbers.flatten(2).expand_as(along)
    edges = along.new_full((*along.shape[:2], 2**BITS), -torch.inf).scatter_reduce_(2, owners, along, "amax")
    return (edges.gather(2, owners) + min(cell) / 2 - along).view(*along.shape[:2], *size)
