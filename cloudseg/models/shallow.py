"""A guard against oneDNN, whose 3-D convolutions in bf16 give wrong values on fewer slices than the kernel has."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class ShallowInFp32(TorchFunctionMode):
    """Runs those convolutions in fp32, in any model. They are the smallest ones, so it costs little."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is torch.conv3d and len(args) > 1 and args[0].shape[-3] < args[1].shape[-3]:
            with torch.autocast("cpu", enabled=False):
                return func(args[0].float(), *args[1:], **kwargs or {})
        return func(*args, **kwargs or {})
