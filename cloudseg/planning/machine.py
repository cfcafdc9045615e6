"""How fast this machine runs a network. It sizes the candidates, whose own steps are then timed in their trials."""

import math
import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from cloudseg.config.schema import BackboneConfig, ModelConfig, TrainerConfig

CNN_FLOPS = {3: 50e3, 4: 68e3, 5: 85e3}
"""For predicting one pixel with `model=slim` on a resnet18 of this depth. Training takes three times as many."""
CNN_CHANNELS = {3: [64, 48, 32], 4: [96, 64, 48, 32], 5: [128, 96, 64, 48, 32]}
_SECONDS = 0.3


class Machine(NamedTuple):
    flops: float
    """The floating-point operations that training a CNN gets done in a second, on one device."""
    encoder_flops: float
    """The same for a frozen transformer, on the fastest back end that is allowed."""
    has_gpu: bool
    devices: int = 1


def block_flops(tokens: float, width: int) -> float:
    """The work of one block of a transformer, for one image. Attention counts thrice, since it runs so much slower."""
    return tokens * width * (24 * width + 3 * 4 * tokens)


def measure_machine(trainer: TrainerConfig) -> Machine:
    return _measured(trainer.accelerator, trainer.precision, trainer.cpu_bf16, trainer.devices, trainer.backend)


@cache
def _measured(accelerator: str, precision: str, cpu_bf16: bool, devices: str, backend: str) -> Machine:
    import torch
    from timm.models.vision_transformer import Block

    from cloudseg.features.backends import fastest_way
    from cloudseg.models.build import build
    from cloudseg.runtime.hardware import Hardware, device_count

    trainer = TrainerConfig(
        accelerator=accelerator, precision=precision, cpu_bf16=cpu_bf16, devices=devices, backend=backend
    )
    hardware = Hardware.of(trainer)
    has_gpu = hardware.device.type != "cpu"
    count, side = (16, 256) if has_gpu else (4, 128)
    images = torch.ones(count, 3, side, side, device=hardware.device).to(memory_format=torch.channels_last)
    slim = ModelConfig("Slim", {"encoder_depth": 4, "channels": CNN_CHANNELS[4]})
    network = build(slim, BackboneConfig(), 3, 1, pretrained=False).place(hardware.device)

    def step() -> None:
        with hardware.autocast():
            logits = network(images).logits
        logits.mean().backward()

    block = Block(384, 6, qkv_bias=True).to(hardware.device).eval()
    encode, tokens = fastest_way(block, trainer, hardware)
    return Machine(
        _rate(step, 3 * CNN_FLOPS[4] * count * side**2, hardware.synchronize),
        _rate(encode, tokens / 256 * block_flops(256, 384), hardware.synchronize),
        has_gpu,
        device_count(trainer) if has_gpu else 1,
    )


def _rate(work: Callable[[], None], flops: float, wait: Callable[[], None]) -> float:
    """The first call builds things, and a shared machine has slow spells. So the fastest call counts."""
    seconds = list[float]()
    while len(seconds) < 3 or sum(seconds[1:]) < _SECONDS:
        began = time.perf_counter()
        work()
        wait()
        seconds.append(time.perf_counter() - began)
    return float(2 ** (math.floor(4 * math.log2(flops / min(seconds))) / 4))  # In steps, so noise seldom moves a plan.
