"""`data.volumes=true`: labels of any format that were drawn slice by slice, joined into volumes."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import cast

import numpy as np

from cloudseg.data.cases.packed import EMPTY_RLE, pack, united, unpack
from cloudseg.data.cases.problems import Problems
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.formats.reading import Reading
from cloudseg.data.images.base import ImageSet
from cloudseg.data.images.files import ImageFiles
from cloudseg.data.labels.base import ImageLabels, LabelFormat, Labels, Unlisted
from cloudseg.geometry import rle
from cloudseg.geometry.grid import Grid, Turn
from cloudseg.geometry.resize import Size, centres
from cloudseg.geometry.solids import Mask3D, booleans_of, shared
from cloudseg.kinds.volume.formats.scan import Scan
from cloudseg.kinds.volume.formats.series import Slices, series_among
from cloudseg.kinds.volume.reading.slabs import slabs_of
from cloudseg.kinds.volume.reading.volume_set import VolumeSet
from cloudseg.system.errors import CloudsegError, counted, some


class StackedLabels(LabelFormat):
    key_name = "StackedLabels"
    kind_name = "volume"

    def __init__(self, flat: LabelFormat) -> None:
        super().__init__(flat.path, flat.data)
        self.flat = flat
        self.settings = flat.settings  # type: ignore[misc]

    @property
    def place(self) -> object:
        return self.flat.place

    @property
    def files(self) -> list[Path]:
        return self.flat.files

    def open_images(self, hashes: FileHashes, scaled_like: Reading | None) -> ImageSet:
        self.slices = self.flat.open_images(hashes, None)
        if not isinstance(self.slices, ImageFiles):
            raise CloudsegError(f"data.volumes=true joins image files, and {self.place} has none. Remove it.")
        wholes = [Scan(name, [files], self.data) for name, files in series_among(self.slices.paths).items()]
        self.whole_of = {slab: whole for whole in wholes for slab in slabs_of(whole)}
        scans = list(self.whole_of)
        return VolumeSet(self.slices.place, scans, self.data, hashes, scaled_like)

    def contents(self, images: ImageSet, hashes: FileHashes, test_ids: Sequence[str]) -> object:
        return [self.flat.key_name, self.flat.contents(self.slices, hashes, ()), images.contents(), *test_ids]

    def named_by(self, find: Callable[[ImageSet], list[str]], images: ImageSet) -> list[str]:
        """The volumes that have any slice which the table names."""
        named = set(find(self.slices))
        return [scan.name for scan in self.whole_of if not named.isdisjoint(cast(Slices, scan.parts[0]))]

    def read(self, images: ImageSet, problems: Problems) -> Labels:
        flat = self.flat.read(self.slices, problems)
        policy = flat.unlisted if self.data.unlisted == "auto" else Unlisted(self.data.unlisted)
        labels = replace(flat, images={}, unreadable=set(), groups={}, notes=list(flat.notes))
        passed_over = 0
        for name in filter(lambda name: self.size_of(images, name), images.ids):
            grid = images.to_predict(name).grid
            drawn = [flat.images.get(each) for each in grid.slice_ids]
            bare = [each for each in grid.slice_ids if each not in flat.images and each not in flat.unreadable]
            if not any(drawn) and len(bare) == len(drawn):
                continue
            for each in bare if policy is Unlisted.MISSING else ():
                problems.add_unlisted(each, f"{self.slices.file(each)}: it has no {flat.unit}")
            unknown = set(grid.slice_ids) - set(flat.images) - set(bare if policy is Unlisted.EMPTY else ())
            passed_over += len(unknown)
            labels.images[name] = _stacked(drawn, [each in unknown for each in grid.slice_ids], grid, flat.order)
            if group := next(filter(None, map(flat.groups.get, grid.slice_ids)), None):
                labels.groups[name] = group
        slabs = {scan.name: whole.name for scan, whole in self.whole_of.items() if scan is not whole}
        labels.groups |= {name: labels.groups.get(name, whole) for name, whole in slabs.items()}
        if slabs:
            labels.notes.append(
                f"Cut into slabs, which share a fold, as too large to hold: {some(sorted({*slabs.values()}))}."
            )
        if any(each.objects and not each.object_values for each in flat.images.values()) and self.data.objects:
            labels.notes.append("Nothing says which slices' objects are one, so objects are connected parts in 3-D.")
        if passed_over:
            labels.notes.append(
                f"{counted(passed_over, 'slice')} without a {flat.unit}: ignored in the loss and the score."
            )
        return labels


def _stacked(slices: Sequence[ImageLabels | None], unknown: Sequence[bool], grid: Grid, order: str) -> ImageLabels:
    """One volume's labels from those of its slices. The slices that are `unknown` are ignored."""
    size = grid.stored_shape[1:]
    area = math.prod(size)

    def along_rows(packed: bytes, drawn_at: Size) -> np.ndarray:
        if packed == EMPTY_RLE or (order, drawn_at) == ("rows", size):
            return unpack(packed)
        rows, columns = map(centres, drawn_at, size)
        return rle.encode(rle.Sampler(drawn_at, rows, columns, order)(unpack(packed)) > 0, "rows")

    def joined(parts: Iterable[tuple[int, np.ndarray]]) -> bytes:
        edges = rle.union([each + index * area for index, each in parts])
        if grid.turn != Turn():
            edges = Mask3D.of(
                grid.turn.applied(booleans_of(edges, 0, len(slices) * area).reshape(-1, *size)), grid
            ).edges
        return pack(edges)

    def objects_of(label: int) -> list[bytes]:
        """A value is one object in all the slices. Objects without values are left to be connected parts."""
        by_value = defaultdict(list)
        for index, each in enumerate(slices):
            for value, packed in zip(each.object_values.get(label, ()), each.objects.get(label, ())) if each else ():
                by_value[value].append((index, along_rows(packed, each.size if each else size)))
        _check_numbers(list(by_value.values()), grid)
        return list(map(joined, by_value.values()))

    def of_class(each: ImageLabels | None, label: int) -> np.ndarray:
        if not each:
            return rle.NO_EDGES
        return along_rows(each.masks.get(label) or united(each.objects.get(label) or [EMPTY_RLE]), each.size)

    present = sorted({label for each in slices if each for label in (*each.masks, *each.objects)})
    ignored = (
        np.array([0, area])
        if is_unknown
        else along_rows(each.ignored or EMPTY_RLE, each.size)
        if each
        else rle.NO_EDGES
        for each, is_unknown in zip(slices, unknown)
    )
    masks = {label: joined(enumerate(of_class(each, label) for each in slices)) for label in present}
    return ImageLabels(grid.shape, masks, {label: objects_of(label) for label in present}, joined(enumerate(ignored)))


def _check_numbers(objects: Sequence[Sequence[tuple[int, np.ndarray]]], grid: Grid) -> None:
    """Each object has its slices' positions and edges. In neighbouring slices, it should lie over itself."""
    steps = [(a, b) for own in objects for (first, a), (second, b) in pairwise(own) if second == first + 1]
    if sum(not shared(*each) for each in steps) > len(steps) / 2:
        raise CloudsegError(
            f"The masks of {grid.slice_ids[0]} and the slices after it number their objects anew in each slice, so "
            "they do not say which are one object. Keep each object's number, or give data.volumes=false."
        )
