"""Predictions for a store: the same code for held-out and test images."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import torch

from cloudseg.config import Config
from cloudseg.data.stores.base import Store
from cloudseg.data.stores.views import sliding_windows
from cloudseg.evaluation.predictions import Prediction, black_areas
from cloudseg.loading.loader import Loader
from cloudseg.runs import Run
from cloudseg.training.hardware import Hardware
from cloudseg.training.model import Network, at_size, build
from cloudseg.training.stitch import Canvas
from cloudseg.training.weights import load_model

_FLIPS = ((), (2,), (3,), (2, 3))
_LARGEST_BATCH = 32  # trainer.batch_size may have been meant for many GPUs together.
_GPU_PIXELS = 2_500_000  # With fewer in a batch, a GPU waits for Python.


class Predictor:
    """The mean of some networks, such as a run's folds."""

    def __init__(self, networks: Sequence[Network], config: Config, hardware: Hardware, flips: bool) -> None:
        self.networks, self.config, self.hardware = networks, config, hardware
        self.flips = _FLIPS if flips else _FLIPS[:1]

    @staticmethod
    def of(run: Run, channels: int, hardware: Hardware) -> "Predictor":
        networks = []
        for fold in run.finished_folds:
            network = build(run.config, channels, len(run.catalog.classes), pretrained=False)
            network.load_state_dict(load_model(run.fold(fold).model))
            networks.append(network.to(hardware.device, memory_format=torch.channels_last))  # type: ignore[call-overload]
        return Predictor(networks, run.config, hardware, run.config.predict.flips)

    def over(self, store: Store, resident: bool | None = False) -> Iterator[Prediction]:
        """One prediction for each item, in order."""
        results = self._items(store, resident) if self.config.tiles.mode == "none" else self._tiled(store)
        for index, (maps, head) in enumerate(results):
            frames = store.read(index).frames
            yield Prediction(maps, black_areas(frames[len(frames) // 2]), head)

    def _tiled(self, store: Store) -> Iterator[tuple[np.ndarray, list[float] | None]]:
        tiles = sliding_windows(store, self.config.tiles.window, self.config.tiles.step)
        results = zip(tiles.rows, tiles.corners, self._items(tiles, resident=False))
        for row, parts in groupby(results, key=lambda result: result[0]):
            canvas, heads = Canvas(self.networks[0].classes, store.sizes[row], self.config.tiles.window), []
            for _, (top, left), (maps, head) in parts:
                canvas.add(top, left, maps)
                heads += [head] if head else []
            yield canvas.finish(), np.max(heads, axis=0).tolist() if heads else None

    def _items(self, store: Store, resident: bool | None) -> Iterator[tuple[np.ndarray, list[float] | None]]:
        for maps, heads in self.batches(store, resident):
            yield from zip(maps.cpu().numpy(), [None] * len(maps) if heads is None else heads.tolist())

    def batches(self, store: Store, resident: bool | None) -> Iterator[tuple[torch.Tensor, torch.Tensor | None]]:
        """uint8 maps and the head's probabilities, still on the device."""
        trainer, device = self.config.trainer, self.hardware.device
        size = min(trainer.batch_size, _LARGEST_BATCH)
        if device.type == "cuda" and len(store):
            size = max(size, min(_GPU_PIXELS // math.prod(store.size), 4 * size))
        options = {"shuffle": False, "resident": resident, **self.networks[0].normalisation}
        for images, _ in Loader(store, max(1, size // trainer.accumulate), device=device, **options):
            yield self._batch(images)

    @torch.no_grad()
    def _batch(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        total, heads = torch.zeros((), device=images.device), []
        for network in self.networks:
            network.eval()
            for flip in self.flips:
                with self.hardware.autocast():
                    logits, head = network(images.flip(flip) if flip else images)
                total = total + at_size(logits.flip(flip), images.shape[2:]).sigmoid()
                heads += [] if head is None else [head.sigmoid()]
        maps = (total * (255 / len(self.networks) / len(self.flips))).round().to(torch.uint8).contiguous()
        return maps, torch.stack(heads).mean(0) if heads else None
