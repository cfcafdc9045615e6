"""Feature stores: building one, and reading batches from it."""

import copy
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cloudseg.config.schema import CACHE_DIR
from cloudseg.data.stores.seal import discard_if_damaged, seal
from cloudseg.data.stores.selections import Place
from cloudseg.features.maps import MapLayout, Maps, as_bytes
from cloudseg.loading.device import room_on
from cloudseg.loading.host import BufferPool
from cloudseg.runtime.hardware import HELD_ON_GPU
from cloudseg.system.console import byte_size
from cloudseg.system.disk_space import free_bytes
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import Interrupted, advising, building, locked, read_json, synced, write_json

VERSION = 1


@dataclass(frozen=True)
class FeatureShapes:
    """What a feature store holds: for each item, a map of each layout."""

    items: int
    layouts: Sequence[MapLayout]
    dtype: torch.dtype

    @property
    def bytes(self) -> int:
        return self.items * sum(layout.values for layout in self.layouts) * self.dtype.itemsize


def build_once(
    folder: Path,
    contents: FeatureShapes,
    batches: Callable[[], Iterable[Sequence[torch.Tensor]]],
    interrupted: Callable[[], bool],
) -> None:
    """Write a feature store from `batches`, unless it exists. It is built aside and renamed, under a lock."""
    files = ["features.json", *(f"maps-{number}.bin" for number in range(len(contents.layouts)))]
    discard_if_damaged(folder, files)
    if folder.exists():  # It may be in a read-only folder.
        return
    with advising("Name it with ", CACHE_DIR, "."), locked(folder, give_up=interrupted) as ours:
        if not ours:
            raise Interrupted
        if folder.exists():
            return
        free = free_bytes(folder.parent)
        if contents.bytes > free:
            raise CloudsegError(
                f"backbone.stored needs {byte_size(contents.bytes)} of disk space, and {folder.parent} has "
                f"{byte_size(free)} free. Use ",
                CACHE_DIR,
                " on a larger disk, a smaller resize or model=probe.",
            )
        started = time.perf_counter()
        with building(folder) as temporary, ExitStack() as stack:
            paths = [temporary / f"maps-{number}.bin" for number in range(len(contents.layouts))]
            outs = [stack.enter_context(synced(path)) for path in paths]
            for batch in batches():
                if interrupted():
                    raise Interrupted
                for file, maps in zip(outs, batch, strict=True):
                    file.write(as_bytes(maps.to(contents.dtype)))
            described = {"items": contents.items, "maps": list(map(asdict, contents.layouts))}
            timed = {"dtype": str(contents.dtype), "seconds": time.perf_counter() - started}
            write_json(temporary / "features.json", VERSION, described | timed)
            stack.close()
            seal(temporary)


class Features:
    """An open feature store, or a selection of its items."""

    def __init__(self, folder: Path, contents: FeatureShapes, device: torch.device, resident: bool | None) -> None:
        cure = f"Delete {folder}, and the store will be built again."
        self.seconds: float = read_json(folder / "features.json", VERSION, cure)["seconds"]
        """How long it took to build."""
        self.device = device
        self.rows = np.arange(contents.items)
        self.index: Mapping[Place, int] = {}
        """Each item's row, by its place."""
        self.buffers = BufferPool()
        self.maps = [
            Maps(folder / f"maps-{number}.bin", contents.items, layout, contents.dtype, cure)
            for number, layout in enumerate(contents.layouts)
        ]
        self.resident = contents.bytes <= room_on(device) if resident is None else resident
        for maps in self.maps if self.resident else ():
            maps.upload(device)

    def indexed(self, index: Mapping[Place, int]) -> "Features":
        """Data sets with the same pixels share a store, whatever their ids."""
        named = copy.copy(self)
        named.index = index
        return named

    def holds(self, places: Iterable[Place | None]) -> bool:
        return all(place in self.index for place in places)

    def at(self, places: Iterable[Any]) -> "Features":
        """The selection of the items at these places."""
        selection = copy.copy(self)
        selection.rows = np.array([self.index[place] for place in places], int)
        return selection

    def gather(self, items: np.ndarray, flips: np.ndarray) -> torch.Tensor:
        """(B, values) on the device: each item's maps, flipped and laid end to end."""
        rows = self.rows[items]
        if self.resident:
            places = self._sent(torch.from_numpy(np.stack([rows, flips])))
            maps = [each.gather(*places).flatten(1) for each in self.maps]
            return maps[0] if len(maps) == 1 else torch.cat(maps, dim=1)
        widths = [each.layout.values for each in self.maps]
        batch = self.buffers.take((len(rows), sum(widths)), self.maps[0].array.dtype.type)
        for each, out in zip(self.maps, np.split(batch, np.cumsum(widths)[:-1], axis=1)):
            each.copy_into(out, rows, flips)
        return self._sent(torch.from_numpy(batch).view(self.maps[0].dtype))

    def _sent(self, values: torch.Tensor) -> torch.Tensor:
        if self.device.type != "cuda":
            return values.to(self.device)
        with torch.cuda.device(self.device):
            return values.pin_memory().to(self.device, non_blocking=True)


_last_opened: dict[str, tuple[object, Features]] = {}


def open_features(
    kind: str, folder: Path, contents: FeatureShapes, device: torch.device, resident: bool | None
) -> Features:
    """Open a store. The last one of each kind is handed out again, so that folds share its copy on a GPU."""
    key = folder, folder.stat().st_ctime_ns, device, resident
    if kind in _last_opened and _last_opened[kind][0] != key:
        del _last_opened[kind]  # Before the next one looks for room.
    if kind not in _last_opened:
        _last_opened[kind] = key, Features(folder, contents, device, resident)
    return _last_opened[kind][1]


def forget_features() -> None:
    _last_opened.clear()


HELD_ON_GPU.append(forget_features)
