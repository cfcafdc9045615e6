"""Drawn objects that no watershed can give back: fibres that cross, and a bar in two parts."""

import json
from pathlib import Path

import cv2
import numpy as np

from tests.helpers import save
from tests.scoring.by_hand import coco_object

SIZE = (64, 80)


def fibres(seed, size=SIZE):
    """(3, H, W) booleans."""
    random = np.random.default_rng(seed)
    masks = np.zeros((3, *size), np.uint8)
    centre, angle = random.integers(20, 26, 2), random.uniform(0, np.pi)
    for mask, turn in zip(masks, (0, random.uniform(1.2, 1.9))):
        arm = np.array([np.cos(angle + turn), np.sin(angle + turn)])
        ends = [(centre + sign * random.uniform(12, 16) * arm).astype(int).tolist() for sign in (-1, 1)]
        cv2.line(mask, *ends, 1, 4)
    top, left = random.integers(48, 55), random.integers(4, size[1] - 30)
    masks[2, top : top + 6, left : left + 26] = 1
    masks[2, :, left + 11 : left + 15] = 0
    return masks > 0


def in_colours(masks):
    return np.uint8(30 + 200 * np.moveaxis(masks, 0, 2))


def in_grey(masks):
    return np.uint8(40 + 90 * masks.sum(axis=0))


def write_fibres(folder, seeds, painted=in_colours):
    """Images with a COCO file, whose content is returned."""
    objects = [coco_object(seed, 1, mask) for seed in seeds for mask in fibres(seed)]
    truth = {
        "images": [{"id": seed, "file_name": f"{seed}.png", "height": SIZE[0], "width": SIZE[1]} for seed in seeds],
        "categories": [{"id": 1, "name": "fibre"}],
        "annotations": [each | {"id": number} for number, each in enumerate(objects, 1)],
    }
    for seed in seeds:
        save(Path(folder, f"{seed}.png"), painted(fibres(seed)))
    Path(folder, "labels.json").write_text(json.dumps(truth))
    return truth
