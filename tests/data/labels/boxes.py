"""Boxes in a text file. A line reads `IMAGE CLASS TOP LEFT BOTTOM RIGHT`, or `IMAGE` alone if it has none."""

from pathlib import Path

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.cases.packed import pack
from cloudseg.data.cases.problems import ProblemKind, Problems
from cloudseg.data.formats.tables import read_list
from cloudseg.data.images.base import ImageSet
from cloudseg.data.labels.base import ImageLabels, LabelFormat, Labels
from cloudseg.geometry import rle


class Boxes(LabelFormat):
    key_name = "Boxes"

    @classmethod
    def detect(cls, root: Path, data: DataConfig) -> LabelFormat | None:
        return cls(root / "boxes.txt", data) if (root / "boxes.txt").is_file() else None

    def read(self, images: ImageSet, problems: Problems) -> Labels:
        lines = [(number, *text.split()) for number, text in read_list(self.path)]
        labels = Labels(classes=sorted({line[2] for line in lines if len(line) > 2}), images={})
        for number, name, *box in lines:
            if name not in images.ids:
                problems.add(ProblemKind.IMAGE, name, f"boxes.txt, line {number}: {name} is missing")
            elif size := self.size_of(images, name):
                objects = labels.images.setdefault(name, ImageLabels(size)).objects
                if box:
                    top, left, bottom, right = map(int, box[1:])
                    mask = np.zeros(size, bool)
                    mask[top:bottom, left:right] = True
                    objects.setdefault(labels.classes.index(box[0]), []).append(pack(rle.encode(mask)))
        return labels
