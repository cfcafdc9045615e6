"""A forward and backward pass, recorded once as a CUDA graph and then replayed.

Python takes some 20 ms to launch a Unet's kernels one by one, which is longer than a fast GPU takes to run them.
"""

import warnings
from collections.abc import Callable

import torch

from cloudseg.system.errors import warn

Pass = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""Takes images and masks, adds to the gradients, and gives the loss."""

_MEMORY_SHARE = 0.5
"""A graph keeps its activations' memory for good, so validation needs as much again beside it."""


def wants_cuda_graph(setting: bool | None, custom_code: bool) -> bool:
    """Whether to record the step. A replay runs no Python, so a user's own code is recorded only on request."""
    return not custom_code if setting is None else setting


class CudaGraphStep:
    """Runs one `Pass` at every call. The first call lets cuDNN start, the second is a trial, and the third records."""

    def __init__(self, network: torch.nn.Module, forced: bool) -> None:
        self.network = network
        self.forced = forced
        self.calls = 0
        self.recordable = False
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
        """Run the pass, and find out whether it can be recorded.

        One that makes the host wait for the GPU cannot, and a failed recording cannot be undone.
        """
        torch.cuda.reset_peak_memory_stats()
        mode = torch.cuda.get_sync_debug_mode()
        side_stream = torch.cuda.Stream()  # Recording needs a warm-up away from the default stream.
        side_stream.wait_stream(torch.cuda.current_stream())
        with warnings.catch_warnings(record=True) as caught, torch.cuda.stream(side_stream):
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                loss = work(images, masks)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        torch.cuda.current_stream().wait_stream(side_stream)
        waits = any("called a synchronizing" in str(each.message) for each in caught)
        if waits and self.forced:
            warn("trainer.cuda_graph=true has no effect: the model or the loss makes the host wait, as `.item()` does.")
        fits = torch.cuda.max_memory_allocated() < _MEMORY_SHARE * torch.cuda.mem_get_info()[1]
        self.recordable = not waits and (fits or self.forced)
        return loss

    def _record(self, work: Pass, images: torch.Tensor, masks: torch.Tensor) -> None:
        self.images = images.clone()
        self.masks = masks.clone()
        self.graph = torch.cuda.CUDAGraph()
        # "thread_local", since the loader's threads go on pinning memory meanwhile.
        with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
            self.loss = work(self.images, self.masks)
        # Each replay overwrites these same tensors.
        self.gradients = [(each, each.grad) for each in self.network.parameters() if each.grad is not None]
