"""How much arithmetic this machine does in a second. It is rough, and only has to choose the size of the work."""

import math
import time
from functools import cache
from typing import NamedTuple

from cloudseg.config.schema import TrainerConfig

_SECONDS = 1.5
"""A shared machine is often half as fast for a second, so the measure is longer, and takes the fastest quarter."""


class Machine(NamedTuple):
    flops: float
    """The floating-point operations that a network gets done in a second, on all the devices."""
    has_gpu: bool


def measure_machine(trainer: TrainerConfig) -> Machine:
    return _measured(trainer.accelerator, trainer.precision, trainer.cpu_bf16, trainer.devices)


@cache
def _measured(accelerator: str, precision: str, cpu_bf16: bool, devices: str) -> Machine:
    import torch
    from torch.nn import functional as F

    from cloudseg.runtime.hardware import Hardware, device_count

    trainer = TrainerConfig(accelerator=accelerator, precision=precision, cpu_bf16=cpu_bf16, devices=devices)
    hardware = Hardware.of(trainer)
    has_gpu = hardware.device.type != "cpu"
    maps = torch.ones(64 if has_gpu else 8, 64, 32, 32, device=hardware.device).to(memory_format=torch.channels_last)
    kernel = torch.ones(64, 64, 3, 3, device=hardware.device).to(memory_format=torch.channels_last)
    seconds = list[float]()
    while len(seconds) < 5 or sum(seconds[1:]) < _SECONDS:
        began = time.perf_counter()
        with hardware.autocast():
            F.conv2d(maps, kernel, padding=1)
        hardware.synchronize()
        seconds.append(time.perf_counter() - began)
    peak = 2 * maps.numel() * kernel[0].numel() / sorted(seconds)[len(seconds) // 4]
    # Whole networks also move memory, which low precision speeds up far less than it does a convolution.
    flops = peak * (0.3 if hardware.mixed else 0.6) * (device_count(trainer) if has_gpu else 1)
    return Machine(2 ** (round(4 * math.log2(flops)) / 4), has_gpu)  # In steps, so that noise seldom moves a plan.
