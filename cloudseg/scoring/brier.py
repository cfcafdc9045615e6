"""The Brier score: the mean squared error of the probabilities. No threshold makes it jump, as a metric's does."""

import cv2
import numpy as np

from cloudseg.scoring.evidence import Truth


def brier(maps: np.ndarray, truth: Truth) -> float:
    """The mean over the classes and the counted pixels of one image. `maps` are uint8, and lower is better."""
    pixels = truth.masks[0].size if truth.counted is None else cv2.countNonZero(truth.counted)
    errors = [cv2.norm(plane, mask * 255, cv2.NORM_L2SQR, truth.counted) for plane, mask in zip(maps, truth.masks)]
    return float(np.mean(errors)) / 255**2 / max(pixels, 1)
