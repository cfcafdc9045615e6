"""The Brier score: the mean squared error of the probabilities. No threshold makes it jump, as a metric's does."""

import cv2
import numpy as np

from cloudseg.geometry.resize import as_rows
from cloudseg.geometry.tiles import bands_of
from cloudseg.scoring.evidence import Truth


def brier(maps: np.ndarray, truth: Truth) -> float:
    """The mean over the classes and the counted pixels of one image. `maps` are uint8, and lower is better."""
    counted = None if truth.counted is None else as_rows(truth.counted)
    pixels = truth.masks[0].size if counted is None else int(np.count_nonzero(counted))
    errors = sum(
        cv2.norm(plane[rows], mask[rows] * 255, cv2.NORM_L2SQR, None if counted is None else counted[rows])
        for plane, mask in zip(map(as_rows, maps), map(as_rows, truth.masks))
        for rows in bands_of(mask.shape)
    )
    return float(errors) / len(truth.masks) / 255**2 / max(pixels, 1)
