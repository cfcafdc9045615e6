"""The ONNX Runtime back end of a Predictor. It needs no torch."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.stores.batch import InputBatch
from cloudseg.geometry.flips import Flippable, flipped, sum_over_flips
from cloudseg.geometry.resize import Size, show_size
from cloudseg.runs.saved import Graph
from cloudseg.runtime.onnx_sessions import onnx_runtime, open_session
from cloudseg.runtime.race import fastest_first
from cloudseg.system.errors import CloudsegError
from cloudseg.system.threads import cores

_BATCH_PIXELS = {"CPUExecutionProvider": 150_000, "CUDAExecutionProvider": 2_500_000}
_TIMED_SIDE = 256


class FixedSize(CloudsegError):
    """An image's size is not the only one that a graph takes."""

    def __init__(self, size: Size, given: Size) -> None:
        super().__init__(
            f"This ONNX pack takes only images of {show_size(size)}; got {show_size(given)}. Use the run, or a pack "
            "without --onnx."
        )
        self.size = size


class OnnxBackend:
    """The mean of some graphs. Each takes uint8 (B, channels, *size), and gives probabilities and any head's.

    `backends` are those that `trainer.backend` allows.
    """

    def __init__(self, graphs: Sequence[Graph], device: str, backends: Sequence[str], has_directions: bool) -> None:
        has_cuda = "CUDAExecutionProvider" in onnx_runtime().get_available_providers()
        if device not in ("auto", "cpu") and not (has_cuda and device.startswith("cuda")):
            raise CloudsegError(
                f"ONNX Runtime cannot use {device} here. Use the device cpu or, for CUDA, install onnxruntime-gpu."
            )
        providers: list[Any] = ["CPUExecutionProvider"]
        if has_cuda and device != "cpu":
            providers.insert(0, ("CUDAExecutionProvider", {"device_id": int(device.partition(":")[2] or 0)}))
        self.graphs = graphs
        self.has_directions = has_directions
        session = cache(lambda file: open_session(file, cores(), providers))
        self.on_cpu = len(providers) == 1
        may_round = "int8" in backends and self.on_cpu
        files = [_faster(graph, session, "onnx" in backends) if may_round else graph.file for graph in graphs]
        self.sessions = list(map(session, files))
        self.is_rounded = files != [graph.file for graph in graphs]

    def batch_size(self, size: Size) -> int:
        if self.is_rounded:  # A batch is rounded as a whole, and one image must not change another's result.
            return 1
        return min(max(1, _BATCH_PIXELS[self.sessions[0].get_providers()[0]] // math.prod(size)), 32)

    def __call__(self, batch: InputBatch) -> tuple[np.ndarray, np.ndarray | None]:
        images = np.moveaxis(np.stack([record.image for record in batch.records]), -1, 1)
        fixed = self.sessions[0].get_inputs()[0].shape[2:]
        if any(isinstance(length, int) and length != given for length, given in zip(fixed, images.shape[2:])):
            raise FixedSize(fixed, images.shape[2:])

        def run(session: Any, flip: int) -> list[tuple[np.ndarray, np.ndarray | None]]:
            maps, *head = session.run(None, {"images": np.ascontiguousarray(flipped(images, flip))})
            return [(maps, head[0] if head else None)]

        graphs = zip(self.graphs, self.sessions)
        total = sum_over_flips(
            Flippable(partial(run, session), each.flips, None, each.folds, self.has_directions)
            for each, session in graphs
        )
        if not np.isfinite(total.maps.sum()):
            raise CloudsegError("The model's predictions are not finite. Pack the run again.")
        return np.rint(total.maps * np.float32(255 / total.terms)).astype(np.uint8), total.head

    def to_host(self, values: np.ndarray) -> np.ndarray:
        return values


def _faster(graph: Graph, session: Callable[[Path], Any], by_timing: bool) -> Path:
    """The file of a graph to run on this CPU."""
    if not (graph.int8 and by_timing):
        return graph.int8 or graph.file
    files = {"fp32": graph.file, "int8": graph.int8}
    shape = (
        1,
        *(each if isinstance(each, int) else _TIMED_SIDE for each in session(graph.int8).get_inputs()[0].shape[1:]),
    )

    def run(file: Path) -> None:
        session(file).run(None, {"images": np.zeros(shape, np.uint8)})

    ways = {name: partial(run, file) for name, file in files.items()}
    return files[fastest_first([shape, graph.file.stat().st_size], ways)[0]]
