"""A forward and backward pass, recorded once as a CUDA graph and then replayed.

Python takes some 20 ms to launch a Unet's kernels one by one, which is longer than a fast GPU takes to run them.
"""

import warnings
from collections.abc import Callable

import torch

from cloudseg.config import Config
from cloudseg.errors import warn

Pass = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""Takes images and masks, adds to the gradients, and gives the loss."""

_MEMORY_SHARE = 0.5
"""A graph keeps its activations' memory for good, so validation needs as much again beside it."""


def wants_replay(config: Config) -> bool:
    """A replay runs no Python, so a user's own model or loss, which may draw random numbers there, has to ask."""
    own_code = "." in config.model.arch or config.loss.custom
    return not own_code if config.trainer.cuda_graph is None else config.trainer.cuda_graph


class Replay:
    """Repeats one `Pass`. The first call lets cuDNN start, the second is a trial, and the third records."""

    def __init__(self, network: torch.nn.Module, forced: bool) -> None:
        self.network, self.forced = network, forced
        self.calls, self.recordable = 0, False
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, work: Pass, images: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        self.calls += 1
        if self.calls == 2:
            return self._trial(work, images, masks)
        if self.recordable and self.graph is None:
            self._record(work, images, masks)
        if self.graph is None or images.shape != self.images.shape:
            return work(images, masks)
        self.images.copy_(images)
        self.masks.copy_(masks)
        self.graph.replay()
        for parameter, gradient in self.gradients:
            parameter.grad = gradient
        return self.loss.clone()

    def _trial(self, work: Pass, images: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        """A pass that makes the host wait for the GPU cannot be recorded, and a failed recording cannot be undone."""
        torch.cuda.reset_peak_memory_stats()
        mode = torch.cuda.get_sync_debug_mode()
        aside = torch.cuda.Stream()  # Recording needs a warm-up away from the default stream.
        aside.wait_stream(torch.cuda.current_stream())
        with warnings.catch_warnings(record=True) as caught, torch.cuda.stream(aside):
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                loss = work(images, masks)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        torch.cuda.current_stream().wait_stream(aside)
        waits = any("called a synchronizing" in str(each.message) for each in caught)
        if waits and self.forced:
            warn("trainer.cuda_graph=true has no effect: the model or the loss makes the host wait, as `.item()` does.")
        fits = torch.cuda.max_memory_allocated() < _MEMORY_SHARE * torch.cuda.mem_get_info()[1]
        self.recordable = not waits and (fits or self.forced)
        return loss

    def _record(self, work: Pass, images: torch.Tensor, masks: torch.Tensor) -> None:
        self.images, self.masks, self.graph = images.clone(), masks.clone(), torch.cuda.CUDAGraph()
        # "thread_local", since the loader's threads go on pinning memory meanwhile.
        with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
            self.loss = work(self.images, self.masks)
        # Each replay overwrites these same tensors.
        self.gradients = [(each, each.grad) for each in self.network.parameters() if each.grad is not None]
