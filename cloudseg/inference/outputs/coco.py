"""COCO: one file for all the images. An object is polygons, or RLE if it has a hole."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.listing import natural
from cloudseg.geometry import coco, polygons, rle
from cloudseg.geometry.outlines import Patch, along_edges
from cloudseg.geometry.resize import Size
from cloudseg.inference.outputs.base import Found, ObjectWriter, Subject
from cloudseg.runs.saved import SavedModel
from cloudseg.system.files import write_text


class CocoWriter(ObjectWriter):
    shows_upright = False

    def __init__(self, out: Path, model: SavedModel) -> None:
        super().__init__(out, model)
        self.file = out if out.suffix.lower() == ".json" and not out.is_dir() else out / "annotations.json"
        self.images: dict[str, tuple[Size, list[str]]] = {}
        """Each image's annotations, as JSON without the braces. That takes a tenth of the memory of lists."""
        self.categories = _category_ids(self.classes, model.legend)

    def files(self, name: str) -> list[Path]:
        return []

    @property
    def shared_files(self) -> list[Path]:
        return [self.file]

    def write_objects(self, image: Subject, size: Size, objects: list[Found]) -> None:
        annotations = (
            {"category_id": self.categories[label], "score": confidence, "iscrowd": 0, **_geometry(patch, size)}
            for label, patch, confidence in objects
        )
        self.images[image.id] = size, [json.dumps(each, separators=(",", ":"))[1:-1] for each in annotations]

    def finish(self) -> None:
        images, annotations = [], list[str]()
        for number, name in enumerate(sorted(self.images, key=natural), 1):
            (height, width), own = self.images[name]
            images.append({"id": number, "file_name": name, "height": height, "width": width})
            for each in own:
                annotations.append(f'{{"id":{len(annotations) + 1},"image_id":{number},{each}}}')
        categories = [{"id": number, "name": name} for name, number in self.categories.items()]
        head = json.dumps({"info": {}, "licenses": [], "categories": categories, "images": images})
        write_text(self.file, head[:-1] + ', "annotations": [\n' + ",\n".join(annotations) + "\n]}\n")


def _category_ids(classes: list[str], legend: dict[str, str]) -> dict[str, int]:
    """The numbers that the classes had in the labels, or else 1, 2, 3... A legend leaves out a category 0."""
    trained = {name: int(value) for value, name in legend.items() if value.isdecimal() and name in classes}
    is_black_and_white = list(trained.values()) == [255] and len(classes) == 1
    if trained and len(trained) >= len(classes) - 1 and not is_black_and_white:
        return {name: trained.get(name, 0) for name in classes}
    return {name: number for number, name in enumerate(classes, 1)}


def _geometry(patch: Patch, size: Size) -> dict[str, Any]:
    import shapely

    edges = polygons.placed(patch.mask, patch.left, patch.top, size)
    rings = [np.array(part.exterior.coords[:-1], int) for part in shapely.get_parts(along_edges(patch))]
    if np.array_equal(coco.fill_polygons(rings, size), edges):
        outline: object = [ring.ravel().tolist() for ring in rings]
    else:
        outline = {"size": size, "counts": coco.encode(edges, size)}
    return {"area": rle.area(edges), "bbox": [patch.left, patch.top, *patch.mask.shape[::-1]], "segmentation": outline}
