"""The Network: any architecture behind one interface, with any input size in and fp32 logits out."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.geometry.resize import Size
from cloudseg.models.onednn import guard_convolutions
from cloudseg.models.output import Output, output_of
from cloudseg.models.rates import Rates
from cloudseg.tasks import task_named

_HEAD_ATTRIBUTES = ("classification_head", "classify")
"""Where smp's models, and cloudseg's own, keep their classification head."""


class Network(nn.Module):
    """A model with its normalisation, and with the padding that it needs.

    Args:
        body: the model. Saved weights are named after this attribute, so `body` is a released spelling.
        multiple: the input's height and width are padded to a multiple of this...
        least: ...and to at least this.
        custom: whether the model is a user's own code.
    """

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(
        self,
        body: nn.Module,
        classes: int,
        mean: Iterable[float],
        std: Iterable[float],
        *,
        multiple: int = 32,
        least: int = 1,
        custom: bool = False,
    ) -> None:
        super().__init__()
        guard_convolutions(body)
        self.body = body
        self.classes = classes
        self.multiple = multiple
        self.least = least
        self.custom = custom
        self.task = task_named()
        """It turns logits into probabilities."""
        self.code: str | None = None
        """The hash of the model's source code, if it is a user's own."""
        self.rates = Rates()
        """How its encoder learns, unless the settings say."""
        self.scales: Sequence[float] = ()
        """Outside training, the logits are averaged over the input at these scales."""
        self.normalise_with(mean, std)

    def normalise_with(self, mean: Iterable[float], std: Iterable[float]) -> None:
        """Set the statistics of the input. They are saved with the weights, so that prediction never has to guess."""
        self.register_buffer("mean", torch.tensor(list(mean)))
        self.register_buffer("std", torch.tensor(list(std)))

    def forward(self, images: torch.Tensor) -> Output:
        """`images` are (B, channels, H, W), or (B, channels, D, H, W) for a 3-D body."""
        if self.training or not self.scales:
            return self._at_one_scale(images)
        *depth, height, width = size = images.shape[2:]
        sizes = [(*depth, max(1, round(each * height)), max(1, round(each * width))) for each in self.scales]
        views = [self._at_one_scale(at_size(images, each)) for each in sizes]
        heads = [each.head for each in views if each.head is not None]
        logits = torch.stack([at_size(each.logits, size) for each in views]).mean(0)
        return Output(logits, torch.stack(heads).mean(0) if heads else None)

    def _at_one_scale(self, images: torch.Tensor) -> Output:
        size = tuple(images.shape[2:])
        padded = self.fitting(size)
        whole = images if padded == size else F.pad(images, (0, padded[-1] - size[-1], 0, padded[-2] - size[-2]))
        result = self.body(self._laid_out(whole) if images.ndim == 5 else channels_last(whole))
        logits, head, auxiliary = output_of(result, self.classes, len(size))
        logits, *others = self.without_padding([logits, *auxiliary], images)
        return Output(logits, head, tuple(others))

    def without_padding(self, maps: list[torch.Tensor], images: torch.Tensor) -> list[torch.Tensor]:
        """The part of the body's maps that covers these images."""
        size = tuple(images.shape[2:])
        padded = self.fitting(size)
        return maps if padded == size else [at_size(each, padded)[..., : size[-2], : size[-1]] for each in maps]

    def probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        return self.task.probabilities(logits)

    def fitting(self, size: Size) -> Size:
        """The smallest size, from `size` up, that the body takes."""
        return *size[:-2], *(max(length + -length % self.multiple, self.least) for length in size[-2:])

    def example(self, channels: int, size: Size) -> torch.Tensor:
        """An input that stands for one image."""
        return torch.zeros(1, channels, *size)

    @property
    def encoder(self) -> nn.Module:
        """The part that learns at the encoder's rate. A user's model need not have one."""
        encoder = getattr(self.body, "encoder", nn.Identity())
        return getattr(encoder, "pretrained_part", encoder)

    @property
    def head_weights(self) -> set[str]:
        """The names, in the state dict, of the classification head's weights."""
        heads = {name: getattr(self.body, name, None) for name in _HEAD_ATTRIBUTES}
        modules = {name: head for name, head in heads.items() if isinstance(head, nn.Module)}
        return {weight for name, head in modules.items() for weight in head.state_dict(prefix=f"body.{name}.")}

    @property
    def normalisation(self) -> dict[str, Any]:
        return {"mean": self.mean.tolist(), "std": self.std.tolist()}

    def place(self, device: torch.device) -> "Network":
        """Move to `device`, in the channels-last layout that convolutions are fastest in."""
        self.to(device)
        for tensor in (*self.parameters(), *self.buffers()):
            tensor.data = self._laid_out(tensor.data)
        return self

    def _laid_out(self, tensor: torch.Tensor) -> torch.Tensor:
        """Other people's 3-D models often call `view`, which that layout would refuse."""
        if tensor.ndim == 5 and not self.custom:
            return tensor.to(memory_format=torch.channels_last_3d)
        return tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def channels_last(images: torch.Tensor) -> torch.Tensor:
    return images.contiguous(memory_format=torch.channels_last) if images.ndim == 4 else images


def at_size(logits: torch.Tensor, size: Iterable[int]) -> torch.Tensor:
    """Logits or images resized to `size`, unless they have it."""
    size = tuple(size)
    return (
        logits
        if logits.shape[2:] == size
        else F.interpolate(logits, size, mode="bilinear" if len(size) == 2 else "trilinear")
    )
