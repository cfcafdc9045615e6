import cv2
import numpy as np
import pytest

from tests.plugins import Tiny

QUICK = {"model": Tiny, "epochs": 1, "batch_size": 4, "resize": (32, 32), "report": False, "data.groups": "none"}


@pytest.fixture(scope="session")
def discs():
    """20 images of (40, 48, 3), and their masks of two classes."""
    random = np.random.default_rng(0)
    images, masks = random.integers(0, 90, (20, 40, 48, 3), np.uint8), np.zeros((20, 2, 40, 48), np.uint8)
    for image, own in zip(images, masks):
        for label, left in enumerate((12, 35)):
            cv2.circle(own[label], (left, int(random.integers(12, 28))), int(random.integers(5, 10)), 1, -1)
            image[own[label] > 0, label] = 250
    return images, masks
