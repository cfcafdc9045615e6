"""Finding the stored output of frozen layers for a store's images, and computing it the first time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import torch

from cloudseg.config.schema import Config
from cloudseg.data.stores.sample import Sample
from cloudseg.data.stores.store import Store
from cloudseg.features.backends import FrozenRunner
from cloudseg.features.lending import lend, with_lent
from cloudseg.features.maps import MapLayout
from cloudseg.features.split import FrozenLayers
from cloudseg.features.store import VERSION as FEATURES_VERSION
from cloudseg.features.store import Features, FeatureShapes, build_once, open_features
from cloudseg.geometry.resize import Size
from cloudseg.loading.loader import Loader
from cloudseg.models.pooling import averaged_to
from cloudseg.runtime.hardware import Hardware
from cloudseg.system.console import byte_size, say
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, counted
from cloudseg.system.plugins import is_import_path
from cloudseg.system.progress import progress
from cloudseg.system.threads import cores
from cloudseg.system.user_code import code_digest

_BATCH_PIXELS = {
    "cpu": 600_000,
    "mps": 2_000_000,
    "cuda": 5_000_000,
}  # A CPU is fastest while a layer's output fits in its cache.
_CPU = torch.device("cpu")


class FeatureCache:
    """The feature stores of one store's items, which are its images, or their tiles or slices.

    Args:
        store: the images. If it is a subset, the stores cover the whole, so that every fold shares them.
        interrupted: asked between batches. If it says so, the build ends with `Interrupted`.
    """

    def __init__(
        self, config: Config, store: Store, hardware: Hardware, interrupted: Callable[[], bool] = lambda: False
    ) -> None:
        self.config = config
        self.hardware = hardware
        self.interrupted = interrupted
        self.images, _ = store.without_subsets()
        self.items = self.images.catalog.kind.all_items(config, self.images)
        self.index = {place: row for row, place in enumerate(self.items.places)}
        self.lend: Callable[[], None] = lambda: None
        """Leaves the last features that it opened to the next store that has the same items among its own."""

    def of(self, store: Store) -> "FeatureCache":
        """The cache that covers `store`: this one if it does, and else another with the same settings."""
        if store.without_subsets()[0] is self.images:
            return self
        return FeatureCache(self.config, store, self.hardware, self.interrupted)

    def features(self, frozen: FrozenLayers) -> Features:
        """The output of these layers for every item."""
        hardware = self.hardware
        contents = FeatureShapes(len(self.items), [slot.layout for slot in frozen.cut.stored], hardware.dtype)
        encoder = FrozenRunner(frozen, self.config.trainer, hardware)

        def loader(items: Store = self.items) -> Loader:
            return self._loader(hardware.device, items, **frozen.network.place(hardware.device).normalisation)

        def encoded(items: Store) -> Iterator[list[torch.Tensor]]:
            inputs = loader(items)
            for images, _ in progress(inputs, len(inputs), "Encoding"):
                maps = encoder(images)
                if not all(each.isfinite().all() for each in maps):
                    raise CloudsegError("The frozen layers' output is not finite. Use trainer.precision=fp32.")
                yield maps

        def batches() -> Iterator[list[torch.Tensor]]:
            if not isinstance(self.images, Sample):
                what = f"{counted(len(self.images), self.images.catalog.noun)} at {self.images.tier}"
                say(f"Storing the frozen layers' output for {what} ({byte_size(contents.bytes)}; {encoder})")
            yield from with_lent(self._maker(frozen, name), self.items, encoded)
            frozen.network.cpu()

        pixels = [(entry.digest, entry.size) for entry in self.images.catalog.entries]
        config = self.config
        quality = config.cache.quality if config.cache.codec == "jpeg" else None
        reading = quality, self.images.catalog.reading.choices
        key: list[object] = [pixels, reading, frozen.digest, hardware.precision]
        folders = {name: self._folder("features", key if name == "torch" else [*key, name]) for name in encoder.allowed}
        # Features that exist are faster than any back end.
        name = next((name for name, folder in folders.items() if folder.exists()), "torch")
        if len(folders) > 1 and not folders[name].exists():
            name = encoder.choose(next(iter(loader()))[0])
        encoder.chosen = name
        self.lend = lambda: lend(self._maker(frozen, name), self.items, Features(folders[name], contents, _CPU, False))
        return self._opened("features", folders[name], contents, batches)

    def _maker(self, frozen: FrozenLayers, backend: str) -> str:
        """A hash of all that decides an item's maps, but for its pixels."""
        reading = self.config.cache.codec, self.images.catalog.reading.choices
        return digest_of([str(self.images.tier), reading, frozen.digest, self.hardware.precision, backend])

    def masks(self, size: Size) -> Features:
        """Every item's masks, averaged down to the size of the logits, as the loss would do at each step."""
        layout = MapLayout(size[0] * size[1], self.items.target.planes, size)

        def batches() -> Iterator[list[torch.Tensor]]:
            for _, masks in self._loader(self.hardware.device, self.items, normalize=False, extra_masks=True):
                yield [averaged_to(masks.float(), size).permute(0, 2, 3, 1)]

        contents = FeatureShapes(len(self.items), [layout], torch.float16)
        catalog = self.images.catalog
        objects = [catalog.objects_digest] if catalog.target.task.learns_objects else []
        # The catalog's hash does not show a mask of ignored pixels that is empty throughout.
        empty = ["ignored"] if catalog.target.ignores and not any(entry.ignored for entry in catalog.entries) else []
        return self._opened("masks", self._folder("masks", [catalog.digest, size, *objects, *empty]), contents, batches)

    def _loader(self, device: torch.device, items: Store, **options: object) -> Loader:
        height, width = self.items.size
        count = min(max(1, _BATCH_PIXELS[device.type] // (height * width)), 64)
        threads = None
        if device.type == "cpu":
            count += -count % min(cores(), 4 * count)  # ONNX Runtime gives each core whole images.
            threads = 1  # The cores are needed for the layers.
        return Loader(items, count, device=device, shuffle=False, resident=False, threads=threads, **options)  # type: ignore[arg-type]

    def _folder(self, kind: str, key: list[object]) -> Path:
        config = self.config
        tier = self.images.tier
        code = code_digest(tier.downsample) if is_import_path(tier.downsample) else None
        geometry = [str(tier), code, asdict(config.tiles) if config.tiles.mode != "none" else None]
        if self.items is not self.images:
            geometry.append(digest_of([place[1:] for place in self.index]))
        if tier.spacing:
            geometry.append(digest_of(self.images.sizes))
        return config.cache.folder / f"{tier}-{kind}-{digest_of([FEATURES_VERSION, geometry, key])[:16]}"

    def _opened(
        self, kind: str, folder: Path, contents: FeatureShapes, batches: Callable[[], Iterator[Sequence[torch.Tensor]]]
    ) -> Features:
        build_once(folder, contents, batches, self.interrupted)
        features = open_features(kind, folder, contents, self.hardware.device, self.config.trainer.resident)
        return features.indexed(self.index)
