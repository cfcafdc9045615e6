"""LabelMe: a JSON file for each image. The parts of an object share a `group_id`."""

import json
import os
from contextlib import suppress
from pathlib import Path

from cloudseg.geometry.outlines import through_pixels
from cloudseg.geometry.resize import Size
from cloudseg.inference.outputs.base import FoundObject, ObjectWriter
from cloudseg.inference.outputs.subject import Subject
from cloudseg.system.files import write_text


class LabelMeWriter(ObjectWriter):
    suffix = ".json"

    def write_objects(self, image: Subject, size: Size, objects: list[FoundObject]) -> None:
        (file,) = self.files(image)
        shapes = [
            {
                "label": label,
                "points": ring.tolist(),
                "group_id": number,
                "shape_type": "polygon",
                "flags": {},
                "score": confidence,
            }
            for number, (label, patch, confidence) in enumerate(objects, 1)
            for ring in through_pixels(patch)
        ]
        path = image.path.resolve()
        with suppress(ValueError):  # On Windows, no relative path leads to another drive.
            path = Path(os.path.relpath(path, file.parent.resolve()))
        about = {"imagePath": path.as_posix(), "imageData": None, "imageHeight": size[0], "imageWidth": size[1]}
        write_text(file, json.dumps({"version": "5.4.1", "flags": {}, "shapes": shapes, **about}) + "\n")
