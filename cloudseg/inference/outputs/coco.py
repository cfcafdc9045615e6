"""COCO: one file for all the images. An object is polygons, or RLE if it has a hole."""

import json
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.files.listing import natural
from cloudseg.geometry import coco, polygons, rle
from cloudseg.geometry.outlines import Patch, along_edges
from cloudseg.geometry.resize import Size
from cloudseg.inference.outputs.base import FoundObject, ObjectWriter
from cloudseg.inference.outputs.coco_ids import listed_images
from cloudseg.inference.outputs.subject import Subject
from cloudseg.inference.outputs.values import category_numbers
from cloudseg.runs.saved import SavedModel
from cloudseg.system.files import write_text


class CocoWriter(ObjectWriter):
    shows_upright = False

    def __init__(self, out: Path, model: SavedModel, label_values: bool = True) -> None:
        super().__init__(out, model, label_values)
        self.file = out if out.suffix.lower() == ".json" and not out.is_dir() else out / "annotations.json"
        self.images: dict[str, tuple[Size, list[str]]] = {}
        """Each image's annotations, as JSON without the braces. That takes a tenth of the memory of lists."""
        self.categories = category_numbers(self.model, 1)
        self.known = dict[str, dict[str, Any]]()
        """The id and the file name of each image that a COCO file lists."""

    def expect(self, images: Sequence[Subject], sample: Path | None) -> None:
        if sample or self.label_values:
            self.known = listed_images({each.id: each.path for each in images}, sample, self.file)

    def files(self, image: Subject) -> list[Path]:
        return []

    @property
    def shared_files(self) -> list[Path]:
        return [self.file]

    def write_objects(self, image: Subject, size: Size, objects: list[FoundObject]) -> None:
        numbers = {name: number for number, name in reversed(self.categories.items())}
        annotations = (
            {"category_id": numbers[label], "score": confidence, "iscrowd": 0, **_geometry(patch, size)}
            for label, patch, confidence in objects
        )
        self.images[image.id] = size, [json.dumps(each, separators=(",", ":"))[1:-1] for each in annotations]

    def finish(self) -> None:
        images, annotations = [], list[str]()
        taken = {each["id"] for each in self.known.values()}
        spare = (number for number in count(1) if number not in taken)
        for name in sorted(self.images, key=natural):
            (height, width), own = self.images[name]
            images.append(
                (self.known.get(name) or {"id": next(spare), "file_name": name}) | {"height": height, "width": width}
            )
            number = json.dumps(images[-1]["id"])
            for each in own:
                annotations.append(f'{{"id":{len(annotations) + 1},"image_id":{number},{each}}}')
        categories = [{"id": number, "name": name} for number, name in self.categories.items()]
        head = json.dumps(
            {"info": {"task": self.model.target.task.name}, "licenses": [], "categories": categories, "images": images}
        )
        write_text(self.file, head[:-1] + ', "annotations": [\n' + ",\n".join(annotations) + "\n]}\n")


def _geometry(patch: Patch, size: Size) -> dict[str, Any]:
    import shapely

    edges = polygons.placed(patch.mask, patch.left, patch.top, size)
    rings = [np.array(part.exterior.coords[:-1], int) for part in shapely.get_parts(along_edges(patch))]
    if np.array_equal(coco.fill_polygons(rings, size), edges):
        outline: object = [ring.ravel().tolist() for ring in rings]
    else:
        outline = {"size": size, "counts": coco.encode(edges, size)}
    return {"area": rle.area(edges), "bbox": [patch.left, patch.top, *patch.mask.shape[::-1]], "segmentation": outline}
