"""The Network: any architecture behind one interface, with any input size in and fp32 logits out."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.geometry.resize import Size
from cloudseg.models.shallow import ShallowInFp32
from cloudseg.system.errors import CloudsegError
from cloudseg.tasks import task_named

_HEAD_ATTRIBUTES = ("classification_head", "classify")
"""Where smp's models, and cloudseg's own, keep their classification head."""


class Output(NamedTuple):
    logits: torch.Tensor
    """(B, classes, *size): the input's size, or coarser."""
    head: torch.Tensor | None
    """(B, classes) logits of presence."""

    def with_head_probabilities(self) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The logits, and the head's probabilities if there is a head."""
        return self.logits, None if self.head is None else self.head.sigmoid()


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
        self.body = body
        self.classes = classes
        self.multiple = multiple
        self.least = least
        self.custom = custom
        self.task = task_named()
        """It turns logits into probabilities."""
        self.code: str | None = None
        """The hash of the model's source code, if it is a user's own."""
        self.normalise_with(mean, std)

    def normalise_with(self, mean: Iterable[float], std: Iterable[float]) -> None:
        """Set the statistics of the input. They are saved with the weights, so that prediction never has to guess."""
        self.register_buffer("mean", torch.tensor(list(mean)))
        self.register_buffer("std", torch.tensor(list(std)))

    def forward(self, images: torch.Tensor) -> Output:
        """`images` are (B, channels, H, W), or (B, channels, D, H, W) for a 3-D body."""
        size = tuple(images.shape[2:])
        padded = self.fitting(size)
        if padded != size:
            images = F.pad(images, (0, padded[-1] - size[-1], 0, padded[-2] - size[-2]))
        with ShallowInFp32() if images.ndim == 5 and torch.is_autocast_enabled("cpu") else nullcontext():
            output = self.checked(
                self.body(self._laid_out(images) if images.ndim == 5 else channels_last(images)), len(size)
            )
        return (
            output
            if padded == size
            else output._replace(logits=at_size(output.logits, padded)[..., : size[-2], : size[-1]])
        )

    def probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        return self.task.probabilities(logits)

    def fitting(self, size: Size) -> Size:
        """The smallest size, from `size` up, that the body takes."""
        return *size[:-2], *(max(length + -length % self.multiple, self.least) for length in size[-2:])

    def checked(self, result: Any, axes: int = 2) -> Output:
        """What the body returned, checked and in fp32."""
        logits, head = result if isinstance(result, tuple) else (result, None)
        if not isinstance(logits, torch.Tensor) or logits.ndim != 2 + axes or logits.shape[1] != self.classes:
            found = tuple(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
            wanted = f"(batch, {self.classes}, {', '.join('dhw'[-axes:])})"
            raise CloudsegError(f"The model must return logits of shape {wanted}; got {found}.")
        return Output(logits.float(), None if head is None else head.float())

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
    """Logits resized to `size`, if they are coarser."""
    size = tuple(size)
    return (
        logits
        if logits.shape[2:] == size
        else F.interpolate(logits, size, mode="bilinear" if len(size) == 2 else "trilinear")
    )
