"""The TrainState: the network, and all that an optimiser step changes or needs."""

import random
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from timm.utils import ModelEmaV3
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from cloudseg.config.schema import Config, TrainerConfig
from cloudseg.loading.host import Batch
from cloudseg.loading.streams import Stream, generator
from cloudseg.models import surgery
from cloudseg.models.blocks import keeping_buffers
from cloudseg.models.deep_supervision import DeeplySupervised
from cloudseg.models.losses import Criterion, class_weights
from cloudseg.models.network import Network
from cloudseg.models.sync_norm import synchronise
from cloudseg.runtime.hardware import Hardware
from cloudseg.runtime.ranks import Ranks
from cloudseg.system.errors import Diverged, some
from cloudseg.training.cuda_graph import CudaGraphStep, wants_cuda_graph
from cloudseg.training.feed import Feed
from cloudseg.training.memory import MemorySaver
from cloudseg.training.optimizers import Curve, make_optimizer

_COPIES_TO_COME = 3
"""Of the weights: the optimiser's two averages, and a margin."""


def seed_globals(source: np.random.Generator) -> None:
    """Seed the global generators that models draw from."""
    seed = int(source.integers(2**32))
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    if torch.backends.mps.is_available():
        torch.mps.manual_seed(seed)


@dataclass(frozen=True)
class Schedule:
    """What depends on the step's number: the learning rate and the random state. So a checkpoint needs neither."""

    curve: Curve
    seed: tuple[int, int] = (0, 0)
    """The run's seed, and the fold."""

    def apply(self, step: int, optimizer: torch.optim.Optimizer, rank: int) -> None:
        seed_globals(generator(self.seed, Stream.DROPOUT, step, rank))
        for group in optimizer.param_groups:
            group["lr"] = group["peak_lr"] * self.curve(step)


class EMA(ModelEmaV3):
    """An exponential moving average of the weights. Its memory starts short, or the random start would linger."""

    def get_decay(self, step: int | None = None) -> float:
        return self.decay if step is None else min(self.decay, (1 + step) / (10 + step))


class TrainState:
    """`model` is the network with any layers that only training has."""

    def __init__(
        self,
        network: Network,
        criterion: Criterion,
        trainer: TrainerConfig,
        hardware: Hardware,
        ranks: Ranks,
        model: nn.Module | None = None,
    ) -> None:
        device = hardware.device
        self.hardware = hardware
        self.ranks = ranks
        self.network = network.place(device)
        self.trained = model = (model or network).to(device)
        self.criterion = criterion.to(device)
        self.optimizer = make_optimizer(model, network, trainer, fused=device.type in ("cpu", "cuda"))
        self.scaler = torch.GradScaler("cuda" if device.type == "cuda" else "cpu", enabled=hardware.precision == "fp16")
        self.ema = EMA(network, trainer.ema).requires_grad_(False) if trainer.ema else None
        self.memory = MemorySaver(model, trainer.gradient_checkpointing)
        self.ddp = DistributedDataParallel(model, gradient_as_bucket_view=True) if ranks.exchange_gradients else None
        self.model: Any = torch.compile(self.ddp or model) if trainer.compile else self.ddp or model
        """The model as the step calls it: inside DDP and compiled, where those apply."""
        self.learning_rate = trainer.lr
        self.largest_norm = trainer.clip
        self.self_training = trainer.self_training * criterion.ignores
        """The step from which the network labels the ignored pixels. It is 0 if it never does."""
        self.never_finite = self._not_finite()
        """The weights and buffers that are not finite from the start, such as an attention mask of minus infinity."""
        self.graph = None
        custom_code = bool(network.custom or criterion.custom or trainer.callbacks)
        if device.type == "cuda" and not self.ddp and wants_cuda_graph(trainer.cuda_graph, custom_code):
            self.graph = CudaGraphStep(model, forced=bool(trainer.cuda_graph))

    @property
    def result(self) -> Network:
        """The network that is scored and saved."""
        return self.ema.module if self.ema else self.network

    def accumulate(self, forward_backward: Callable[..., torch.Tensor], parts: Sequence[Batch]) -> torch.Tensor:
        """Call `forward_backward` on each part of a batch, and sum the losses. DDP exchanges after the last only."""
        if not self.network.training:
            self.model.train()
        if self.ddp:  # A failed pass cannot be taken back from it. `measure_memory` has tried one.
            return self._passes(forward_backward, self.memory.split(parts))
        return self.memory.fitted(partial(self._passes, forward_backward), parts)

    def _passes(self, forward_backward: Callable[..., torch.Tensor], parts: Sequence[Batch]) -> torch.Tensor:
        if self.graph and len(parts) == 1 and not self.memory.is_saving:
            return self.graph(forward_backward, *parts[0])
        losses = []
        for number, part in enumerate(parts, 1):
            with self.ddp.no_sync() if self.ddp and number < len(parts) else nullcontext():
                losses.append(forward_backward(*part))
        return torch.stack(losses).sum()

    def measure_memory(self, parts: Sequence[Batch]) -> None:
        """Find the parts that fit on every rank, by passes that exchange nothing and leave no trace."""

        def passes(pieces: Sequence[Batch]) -> None:
            for images, masks in pieces:
                with self.hardware.autocast():
                    output = self.trained(images)
                self.criterion(output, masks).backward()

        reserved = [torch.empty_like(each) for each in self.trained.parameters() for _ in range(_COPIES_TO_COME)]
        with keeping_buffers(self.trained.train()):
            self.memory.fitted(passes, parts)
        del reserved
        self.trained.zero_grad()
        if largest := self.ranks.from_leader(min(filter(None, self.ranks.gather(self.memory.largest)), default=None)):
            self.memory.limit(largest)

    def clip_gradients(self) -> None:
        if self.largest_norm:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.trained.parameters(), self.largest_norm)

    def _not_finite(self) -> set[str]:
        tensors = {name: each for name, each in self.network.state_dict().items() if each.is_floating_point()}
        if self.hardware.device.type == "meta" or not tensors:
            return set()
        finite = torch.stack([each.isfinite().all() for each in tensors.values()]).tolist()
        return {name for name, is_finite in zip(tensors, finite) if not is_finite}

    def check_finite(self) -> None:
        """Raise an error if a weight or a buffer has diverged. The loss shows neither the last step nor the buffers."""
        if diverged := sorted(self._not_finite() - self.never_finite):
            raise Diverged(
                f"The weights are not finite ({some(diverged, 2)}): training diverged, and they were not saved. "
                f"Lower trainer.lr (now {self.learning_rate:g})."
            )

    def _saved_parts(self) -> dict[str, Any]:
        """Each part under its name in a checkpoint. These names are released, as is the optimiser's `peak_lr`."""
        parts = {"network": self.network, "optimizer": self.optimizer, "scaler": self.scaler}
        if isinstance(self.trained, DeeplySupervised):
            parts["deep_supervision"] = self.trained.heads
        return parts | {"average": self.ema.module} if self.ema else parts

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._saved_parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._saved_parts().items():
            if state[name]:  # The scaler has no state if the checkpoint was made in another precision.
                part.load_state_dict(state[name])


def make_state(config: Config, network: Network, feed: Feed, hardware: Hardware, ranks: Ranks) -> TrainState:
    """Fit a network, which is still on the CPU, to this way of training, and give it an optimiser."""
    target = feed.loader.store.target
    weights = class_weights(config.loss, feed.loader.store.catalog)
    criterion = Criterion(config.loss, target, weights, feed.loader.size if config.backbone.stored else None)
    example, depth = network.example(feed.loader.store.channels, feed.loader.size), config.trainer.deep_supervision
    model = DeeplySupervised(network, depth, example.to(network.mean.device)) if depth else network
    if ranks.exchange_gradients:
        masks = torch.zeros(2, target.planes, *feed.loader.size)
        masks[:, : target.planes - target.ignores] = 1
        surgery.freeze_unused(model, lambda: criterion(model(torch.cat([example] * 2)), masks))
    if is_synchronised := ranks.size > 1 and config.trainer.sync_batchnorm:
        synchronise(network, hardware.device)
    elif feed.has_single_images:
        surgery.allow_single_images(network)
    state = TrainState(network, criterion, config.trainer, hardware, ranks, model)
    if state.ddp and not is_synchronised:  # Such layers would wait for a rank that had failed.
        state.measure_memory(next(feed.epoch(0, 0)))
    return state


def result_in(state: dict[str, Any]) -> dict[str, torch.Tensor]:
    """The weights of `TrainState.result` in a saved state."""
    weights = state.get("average", state["network"])
    return {name: each.clone(memory_format=torch.contiguous_format) for name, each in weights.items()}
