"""The free network, which also keeps an imagined GPU busy for as long as a real network would.

The last line of the command's output says how long that was in all.
"""

import atexit
import time

import torch
from free_network import Free, Sampled

from cloudseg.inference.torch_backend import TorchBackend

TorchBackend.on_cpu = False  # So images are read a whole batch ahead, as for a GPU.


class Device:
    """As with CUDA, the host may be one step ahead of it in training, and has to wait for a prediction."""

    def __init__(self) -> None:
        self.busy_until = self.worked = 0.0
        atexit.register(lambda: print(f"The device worked for {self.worked:.1f} s"))

    def wait(self) -> None:
        time.sleep(max(self.busy_until - time.perf_counter(), 0))

    def forward(self, images: int, milliseconds: float, with_backward: bool) -> None:
        seconds = images * milliseconds / 1000 * (3 if with_backward else 1)
        self.wait()
        self.busy_until = time.perf_counter() + seconds
        self.worked += seconds
        if not with_backward:
            self.wait()


DEVICE = Device()


class SleepingEncoder(Sampled):
    def __init__(self, milliseconds: float) -> None:
        super().__init__()
        self.milliseconds = milliseconds

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        maps = super().forward(images)
        DEVICE.forward(len(images), self.milliseconds, maps.requires_grad)
        return maps


class Sleeping(Free):
    """`encoder` and `head` are the milliseconds of each part's forward pass on one image."""

    def __init__(self, in_channels: int, classes: int, encoder: float, head: float, cells: int = 12) -> None:
        super().__init__(in_channels, classes, cells)
        self.encoder, self.milliseconds = SleepingEncoder(encoder), head

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        logits = super().forward(images)
        DEVICE.forward(len(images), self.milliseconds, logits.requires_grad)
        return logits
