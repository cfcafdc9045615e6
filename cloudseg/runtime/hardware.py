"""Devices and precision."""

import gc
import importlib.util
import os
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import torch

from cloudseg.config.schema import TrainerConfig
from cloudseg.loading.device import forget_uploads
from cloudseg.system.errors import CloudsegError, counted, warn
from cloudseg.system.memory import keep_freed_memory

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_STEPS_AHEAD = 4
_forced_to_fp32 = ContextVar("forced_to_fp32", default=False)


def uses_cuda(trainer: TrainerConfig) -> bool:
    if trainer.accelerator == "cuda" and not torch.cuda.is_available():
        raise CloudsegError("trainer.accelerator=cuda, but torch sees no GPU. Turn one on, or leave this at auto.")
    return trainer.accelerator in ("auto", "cuda") and torch.cuda.is_available()


def uses_mps(trainer: TrainerConfig) -> bool:
    """Whether to compute on the GPU of Apple silicon. Ranks cannot exchange gradients there, so they get the CPU."""
    alone = trainer.devices in ("auto", "1") and "RANK" not in os.environ
    usable = alone and torch.backends.mps.is_available()
    if trainer.accelerator == "mps" and not usable:
        raise CloudsegError("trainer.accelerator=mps needs Apple silicon, and one rank. Leave it at auto.")
    return trainer.accelerator in ("auto", "mps") and usable


def device_count(trainer: TrainerConfig) -> int:
    """How many processes train on this machine: one for each GPU, or as many as were asked for on the CPU."""
    gpus = torch.cuda.device_count() if uses_cuda(trainer) else 0
    wanted = max(gpus, 1) if trainer.devices == "auto" else int(trainer.devices)
    if 0 < gpus < wanted:
        raise CloudsegError(f"trainer.devices={wanted}, but this machine has {counted(gpus, 'GPU')}. Ask for fewer.")
    return wanted


def cpu_has_bf16() -> bool:
    """Whether bf16 is faster than fp32 here. An Intel CPU has the instructions but gains nothing, unless it has AMX."""
    capabilities: dict[str, str] = getattr(torch.cpu, "get_capabilities", dict)()
    if "Intel" in capabilities.get("cpu_name", ""):
        return getattr(torch.cpu, "_is_amx_tile_supported", bool)()
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def choose_precision(trainer: TrainerConfig, device: torch.device) -> str:
    if device.type == "mps":
        if trainer.precision in ("fp16", "bf16"):
            warn(f"trainer.precision={trainer.precision} has no effect on mps, where cloudseg computes in fp32.")
        return "fp32"
    if device.type == "cuda":
        # Not is_bf16_supported(): it counts emulation, which would give a T4 slow bf16.
        native_bf16 = torch.cuda.get_device_capability(device)[0] >= 8
        if trainer.precision == "bf16" and not native_bf16:
            warn("This GPU only emulates bf16, slowly. trainer.precision=fp16 is faster.")
        best = "bf16" if native_bf16 else "fp16"
    else:
        best = "bf16" if trainer.cpu_bf16 and cpu_has_bf16() else "fp32"
    return best if trainer.precision == "auto" else trainer.precision


@contextmanager
def in_fp32() -> Iterator[None]:
    """Within this, the thread computes in fp32, whatever precision its Hardware has."""
    token = _forced_to_fp32.set(True)
    try:
        yield
    finally:
        _forced_to_fp32.reset(token)


@dataclass(frozen=True)
class Hardware:
    """The device that this process computes on, and the precision."""

    device: torch.device
    precision: str = "fp32"

    @staticmethod
    def of(trainer: TrainerConfig, index: int = 0) -> "Hardware":
        if uses_cuda(trainer):
            device = torch.device("cuda", index)
            _start_gpu(device)
        elif uses_mps(trainer):
            device = torch.device("mps")
        else:
            device = torch.device("cpu")
            keep_freed_memory()
        return Hardware(device, choose_precision(trainer, device))

    def autocast(self) -> AbstractContextManager[object]:
        kind = "cuda" if self.device.type == "cuda" else "cpu"
        return torch.autocast(kind, self.dtype if self.mixed else None, enabled=self.mixed)

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.precision] if self.mixed else torch.float32

    @property
    def mixed(self) -> bool:
        return self.precision != "fp32" and not _forced_to_fp32.get()

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        elif self.device.type == "mps":
            torch.mps.synchronize()

    @property
    def can_compile(self) -> bool:
        """Whether `torch.compile` can make GPU kernels. It needs Triton, and that needs compute capability 7."""
        if self.device.type != "cuda":
            return False
        return bool(importlib.util.find_spec("triton")) and torch.cuda.get_device_capability(self.device)[0] >= 7

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type.upper()
        return f"{name} in {self.precision}"


class Backlog:
    """Tracks the steps that are queued on a GPU and not yet finished. A CPU never has any."""

    def __init__(self, device: torch.device) -> None:
        self.on_gpu = device.type == "cuda"
        self.ends = deque[torch.cuda.Event]()

    def add(self) -> None:
        """Count the step just queued. The host runs only a few ahead, since each may hold a pinned batch."""
        if self.on_gpu:
            self.ends.append(torch.cuda.current_stream().record_event())
            if len(self.ends) > _STEPS_AHEAD:
                self.ends.popleft().synchronize()

    @property
    def empty(self) -> bool:
        return not self.ends or self.ends[-1].query()


def _start_gpu(device: torch.device) -> None:
    try:
        torch.cuda.set_device(device)
        # A card that this torch has no kernels for (a P100) still reports CUDA, and fails at its first one.
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as error:
        cure = "Check with nvidia-smi that it exists and is free, and start one process for each GPU at most."
        if "kernel image" in str(error):
            cure = (
                "Current builds have no kernels for old cards such as the P100: choose a T4 or newer, install an "
                "older torch, or set trainer.accelerator=cpu."
            )
        cause = str(error).partition("\n")[0]
        raise CloudsegError(f"torch {torch.__version__} cannot run on {device} ({cause}). {cure}") from error
    torch.backends.cudnn.benchmark = True


HELD_ON_GPU: list[Callable[[], None]] = []
"""For each cache that may hold GPU memory between folds, the function that empties it."""


def release_gpu() -> None:
    if torch.cuda.is_initialized():
        forget_uploads()
        for forget in HELD_ON_GPU:
            forget()
        gc.collect()
        torch.cuda.empty_cache()


@contextmanager
def memory_advice(trainer: TrainerConfig) -> Iterator[None]:
    """Turn a GPU's out-of-memory error into one that names the settings to change."""
    try:
        yield
    except torch.cuda.OutOfMemoryError as error:
        traceback.clear_frames(error.__traceback__)  # Or a notebook's last error would keep the memory.
        raise CloudsegError(
            "The GPU ran out of memory. Choose a smaller resize, tiles.size or backbone. Or run the same command with "
            f"trainer.resident=false (the store stays off the GPU) or, on several GPUs, trainer.accumulate="
            f"{2 * trainer.accumulate} (the same batch, in smaller parts): both go on from the last checkpoint."
        ) from error
