"""Cutting a scene's labels into those of its blocks. It works on RLE, so no mask is drawn."""

from collections.abc import Sequence

import numpy as np

from cloudseg.data.cases.entry import Entry
from cloudseg.data.cases.packed import pack, unpack
from cloudseg.data.labels.base import ImageLabels, Labels
from cloudseg.geometry import rle
from cloudseg.geometry.regions import Region
from cloudseg.geometry.resize import Size
from cloudseg.kinds.scene.blocks import Blocks
from cloudseg.kinds.scene.entry import Block


def by_block(labels: ImageLabels, regions: Sequence[Region], order: str) -> list[ImageLabels]:
    if labels.blocks:
        return labels.blocks
    boxes = [region.in_labels(labels.size) for region in regions]
    table = np.array(boxes)
    blocks = [ImageLabels(box.size) for box in boxes]

    def parts(packed: bytes) -> dict[int, bytes]:
        """By the position of each block that it has pixels in."""
        edges = unpack(packed)
        near = _near(edges, table, labels.size, order)
        found = ((at, rle.in_window(edges, labels.size, boxes[at].window, order)) for at in near)
        return {at: pack(own) for at, own in found if len(own)}

    for label, packed in labels.masks.items():
        for at, part in parts(packed).items():
            blocks[at].masks[label] = part
    for label, objects in labels.objects.items():
        for at, part in (item for packed in objects for item in parts(packed).items()):
            blocks[at].objects.setdefault(label, []).append(part)
    for at, part in parts(labels.ignored).items() if labels.ignored else ():
        blocks[at].ignored = part
    return blocks


def _near(edges: np.ndarray, boxes: np.ndarray, size: Size, order: str) -> list[int]:
    """The positions of the boxes that meet a mask's bounding box."""
    if not len(edges):
        return []
    axis = 0 if order == "columns" else 1
    (lines, first), (last_lines, last) = np.divmod(edges[::2], size[axis]), np.divmod(edges[1::2] - 1, size[axis])
    low, high = (first.min(), last.max()) if np.array_equal(lines, last_lines) else (0, size[axis])
    along = (boxes[:, axis] <= high) & (boxes[:, axis + 2] > low)
    return list(np.flatnonzero(along & (boxes[:, 1 - axis] <= last_lines[-1]) & (boxes[:, 3 - axis] > lines[0])))


def in_blocks(
    images: Blocks, scenes: dict[str, Entry], drawn: dict[str, ImageLabels], labels: Labels
) -> tuple[dict[str, Entry], dict[str, ImageLabels]]:
    """The entries and the labels of the labelled scenes' blocks, in place of those of the scenes."""
    entries, cut = dict[str, Entry](), {}
    for name in (name for name in scenes if name in drawn):
        regions, group = images.regions[name], labels.groups.get(name, scenes[name].group)
        for region, own in zip(regions, by_block(drawn[name], regions, labels.order)):
            size, digest, spacing, *_ = images.header(region.id)
            entries[region.id] = Block(region.id, size, digest, size, group=group, spacing=spacing, region=region)
            cut[region.id] = own
    return entries, cut
