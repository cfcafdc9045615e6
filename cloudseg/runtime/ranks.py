"""The processes that train one fold together. One process alone is a group of one, on the same code path."""

import os
import signal
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import ArrayLike

from cloudseg.config.schema import TrainerConfig
from cloudseg.runtime.hardware import Hardware
from cloudseg.runtime.stopping import Stop
from cloudseg.system.errors import CloudsegError

T = TypeVar("T")

# Long, because others wait while one rank scores or builds a store. A dead rank is noticed at once anyway.
_PATIENCE = timedelta(hours=6)


def under_torchrun() -> bool:
    return all(name in os.environ for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR"))


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1
    device_index: int = 0
    host_group: Any = None
    """A gloo group for small messages, which then never wait for a GPU."""

    @staticmethod
    def join(trainer: TrainerConfig, rank: int, size: int, device_index: int, rendezvous: str) -> "Ranks":
        """Join the process group. A process does so once, and keeps the group for every fold."""
        if size == 1:
            return Ranks(device_index=device_index)
        on_gpu = Hardware.of(trainer, device_index).device.type == "cuda"
        backend = "nccl" if on_gpu and dist.is_nccl_available() else "gloo"  # Windows has no NCCL.
        try:
            dist.init_process_group(backend, rendezvous, _PATIENCE, size, rank)
            return Ranks(rank, size, device_index, dist.new_group(backend="gloo", timeout=_PATIENCE))
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            raise CloudsegError(
                f"Rank {rank} cannot reach the others ({cause}). If a host's name resolves to its loopback address, "
                "name its network interface on every host, as in GLOO_SOCKET_IFNAME=eth0."
            ) from error

    @staticmethod
    def join_torchrun(trainer: TrainerConfig) -> "Ranks":
        rank, size, local = (int(os.environ.get(name, 0)) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
        return Ranks.join(trainer, rank, size, local, "env://")

    def leave(self) -> None:
        if self.size > 1:
            dist.destroy_process_group()

    @property
    def exchange_gradients(self) -> bool:
        """Whether the network goes inside DDP. Only a check of that path gives one rank alone a group."""
        return self.size > 1 or self.host_group is not None

    @property
    def leads(self) -> bool:
        """Whether this is rank 0, the leader. Only it touches the run folder, so the ranks need no shared disk."""
        return self.rank == 0

    def from_leader(self, value: T) -> T:
        """The leader's value, on every rank."""
        box = [value if self.leads else None]
        if self.size > 1:
            dist.broadcast_object_list(box, 0, self.host_group)
        return box[0]  # type: ignore[return-value]

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on the leader; nothing on the others."""
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size if self.leads else []
        dist.gather_object(value, values or None, 0, self.host_group)
        return values

    def total(self, values: ArrayLike) -> np.ndarray:
        """The sum of a number or an array over all ranks."""
        total = np.array(values, np.float64)
        if self.size > 1:
            dist.all_reduce(torch.from_numpy(total), group=self.host_group)
        return total

    def agree(self, stop: Stop, save: bool) -> tuple[bool, bool]:
        """Whether any rank wants to stop, and whether any wants to save, so that all act at the same step."""
        stopping, signalled, saving = (self.total([stop.due, bool(stop.signal), save]) > 0).tolist()
        if signalled:
            stop.signal = stop.signal or signal.SIGTERM  # It may have been another rank's.
        return stopping, saving

    def copy_leader(self, module: torch.nn.Module) -> None:
        """Give every rank the leader's buffers: BatchNorm's statistics differ from rank to rank."""
        for buffer in module.buffers() if self.size > 1 else ():
            dist.broadcast(buffer, 0)
