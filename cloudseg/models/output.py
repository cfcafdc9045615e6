"""The Output of a network, from any of the forms in which models return theirs."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from cloudseg.system.errors import CloudsegError

_MAIN = ("out", "logits")
"""What torchvision's and Hugging Face's models call their logits."""


class Output(NamedTuple):
    logits: torch.Tensor
    """(B, classes, *size): the input's size, or coarser."""
    head: torch.Tensor | None
    """(B, classes) logits of presence."""
    auxiliary: tuple[torch.Tensor, ...] = ()
    """Further logits, which only the loss sees."""

    def with_head_probabilities(self) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The logits, and the head's probabilities if there is a head."""
        return self.logits, None if self.head is None else self.head.sigmoid()


def output_of(result: Any, classes: int, axes: int) -> Output:
    """Sort out a tensor, or a tuple, list or dict of them, in fp32. The first of the largest maps predicts."""
    is_named = isinstance(result, Mapping) and any(name in result for name in _MAIN)
    if isinstance(result, Mapping):
        result = [result[name] for name in sorted(result, key=lambda name: name not in _MAIN)]
    parts = _flattened(result)
    maps, heads = ([each.float() for each in parts if _has_shape(each, classes, count)] for count in (axes, 0))
    if not maps or len(heads) > 1 or len(maps) + len(heads) < len(parts):
        found = [tuple(each.shape) if isinstance(each, torch.Tensor) else type(each).__name__ for each in parts]
        raise CloudsegError(
            f"The model must return logits of shape (batch, {classes}, {', '.join('dhw'[-axes:])}), with any others "
            f"like them and one of (batch, {classes}); got {', '.join(map(str, found)) or None}."
        )
    main = 0 if is_named else max(range(len(maps)), key=lambda at: math.prod(maps[at].shape[2:]))
    return Output(maps.pop(main), next(iter(heads), None), tuple(maps))


def _flattened(result: Any) -> list[Any]:
    if isinstance(result, tuple | list):
        return [part for each in result for part in _flattened(each)]
    return [] if result is None else [result]


def _has_shape(value: Any, classes: int, axes: int) -> bool:
    return isinstance(value, torch.Tensor) and value.ndim == 2 + axes and value.shape[1] == classes
