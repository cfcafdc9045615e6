"""One optimiser step, and all the state that it changes."""

import copy
import math
import random
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from cloudseg.config import Config, TrainerConfig
from cloudseg.loading.host import Batch
from cloudseg.loading.streams import Stream, generator
from cloudseg.training import surgery
from cloudseg.training.hardware import Hardware
from cloudseg.training.losses import Criterion
from cloudseg.training.model import Network
from cloudseg.training.ranks import Ranks
from cloudseg.training.replay import Replay, wants_replay
from cloudseg.training.sync_norm import synchronise


def rate_factor(step: int, steps: int, warmup: float) -> float:
    """A linear rise over the first `warmup` share of the steps, then half a cosine down to zero."""
    rising = round(warmup * steps)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / max(steps - rising, 1))) / 2


def seed_globals(random_source: np.random.Generator) -> None:
    """Seed what models draw from. It is done at every step, so a checkpoint needs no random state."""
    seed = int(random_source.integers(2**32))
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


class Average:
    """An exponential moving average of a network's weights and statistics."""

    def __init__(self, network: Network, decay: float) -> None:
        self.network, self.decay = copy.deepcopy(network).requires_grad_(False), decay
        self.averaged, self.current = (
            [value for value in each.state_dict().values() if value.is_floating_point()]
            for each in (self.network, network)
        )

    def update(self, step: int) -> None:
        # A short memory at first, or the random start would linger.
        torch._foreach_lerp_(self.averaged, self.current, 1 - min(self.decay, (1 + step) / (10 + step)))


class Learner:
    def __init__(
        self,
        network: Network,
        config: Config,
        example: torch.Tensor,
        steps: int,
        hardware: Hardware,
        ranks: Ranks = Ranks(),  # noqa: B008
        fold: int = 0,
        single_images: bool = False,
    ) -> None:
        """`example` is one input, on the CPU. `steps` is the length of the whole schedule.

        `single_images` says that a part of a batch may be just one image.
        """
        self.trainer, self.steps, self.hardware, self.ranks = config.trainer, steps, hardware, ranks
        self.seed, self.criterion, device = (config.seed, fold), Criterion(config.loss), hardware.device
        if config.backbone.freeze:
            surgery.freeze_stages(network, config.backbone.freeze, example)
        if ranks.size > 1:
            masks = torch.ones(1, network.classes, *example.shape[2:])
            surgery.freeze_unused(network, lambda: self.criterion(network(example), masks))
        if ranks.size > 1 and self.trainer.sync_batchnorm:
            synchronise(network, device)
        elif single_images:
            surgery.allow_single_images(network)

        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.criterion.to(device)
        self.average = Average(network, self.trainer.ema) if self.trainer.ema else None
        self.optimizer = _optimizer(network, self.trainer, fused=device.type != "meta")
        self.scaler = torch.GradScaler("cuda" if device.type == "cuda" else "cpu", enabled=hardware.precision == "fp16")
        self.parallel = DistributedDataParallel(network, gradient_as_bucket_view=True) if ranks.size > 1 else None
        self.forward: Any = self.parallel or network
        if self.trainer.compile:
            self.forward = torch.compile(self.forward)
        self.replay = None
        if device.type == "cuda" and ranks.size == 1 and wants_replay(config):
            self.replay = Replay(network, forced=bool(self.trainer.cuda_graph))

    @property
    def result(self) -> Network:
        """The network that is scored and saved."""
        return self.average.network if self.average else self.network

    def step(self, step: int, parts: Sequence[Batch], batch_size: int) -> torch.Tensor:
        """Learn from this rank's `parts` of a global batch. Gives their share of its loss, still on the device."""
        seed_globals(generator(self.seed, Stream.DROPOUT, step, self.ranks.rank))
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * rate_factor(step, self.steps, self.trainer.warmup)
        if not self.network.training:
            self.forward.train()
        if self.replay and len(parts) == 1:
            losses = [self.replay(self._backward, *parts[0])]
        else:
            losses = []
            for place, (images, masks) in enumerate(parts, 1):
                with self.parallel.no_sync() if self.parallel and place < len(parts) else nullcontext():
                    losses.append(self._backward(images, masks, len(images) / batch_size))
        self.scaler.step(self.optimizer)  # The fused optimiser skips an overflow without asking the host.
        self.scaler.update()
        self.optimizer.zero_grad()
        if self.average:
            self.average.update(step)
        return torch.stack(losses).sum()

    def _backward(self, images: torch.Tensor, masks: torch.Tensor, share: float = 1) -> torch.Tensor:
        """Add the gradients of a `share` of the batch, and give its share of the loss."""
        with self.hardware.autocast():
            output = self.forward(images)
        loss = self.criterion(output, masks) * share
        self.scaler.scale(loss * self.ranks.size).backward()  # DDP averages over ranks; we want the sum.
        return loss.detach()

    def _parts(self) -> Iterator[tuple[str, Any]]:
        yield from (("network", self.network), ("optimizer", self.optimizer), ("scaler", self.scaler))
        if self.average:
            yield "average", self.average.network

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts():
            if state[name]:  # The scaler has no state if the checkpoint was made in another precision.
                part.load_state_dict(state[name])


def _optimizer(network: Network, trainer: TrainerConfig, fused: bool) -> torch.optim.Optimizer:
    """AdamW. Biases and normalisation layers get no weight decay."""
    encoder = set(network.encoder.parameters())
    groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
    for parameter in network.parameters():
        groups.setdefault((parameter in encoder, parameter.ndim > 1), []).append(parameter)
    settings = [
        {
            "params": parameters,
            "peak_lr": trainer.lr * (trainer.encoder_lr_scale if in_encoder else 1),
            "weight_decay": trainer.weight_decay if decays else 0.0,
        }
        for (in_encoder, decays), parameters in groups.items()
    ]
    return torch.optim.AdamW(settings, trainer.lr, fused=fused)
