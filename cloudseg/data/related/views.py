"""The View, a small grey picture of an image with its corners, and the test of whether two show the same thing."""

from typing import NamedTuple

import cv2
import numpy as np

SIDE = 160
"""A view has about the area of a square of this side, and the shape of its image."""
_COARSE = 56
_CORNERS = 200
_PATCH = 21
_BLOCK = 16
_FLAT = 0.4
"""Detail below this many grey levels is only rounding."""
_LEAST_MATCHES = 8
_LEAST_OVERLAP = 0.4
_AGREES = 0.55
"""The correlation from which a block is the same in both views."""


class Corners(NamedTuple):
    points: np.ndarray
    """(corners, 2): x and y in the view."""
    codes: np.ndarray
    """(corners, 32) uint8: ORB's 256 bits on what lies around each. Turning the picture leaves them alike."""


class View(NamedTuple):
    grey: np.ndarray
    corners: Corners
    mirrored: Corners
    """The corners of its mirror image. Their points are still those in the view itself."""
    is_coarse: bool
    """Whether it was enlarged from so few pixels that different pictures can agree in many places."""

    @staticmethod
    def of(pixels: np.ndarray, shape: tuple[int, int]) -> "View":
        """`pixels` are uint8 (H, W, bands) at any size, and `shape` is the size of the original image."""
        stretch = np.clip(np.sqrt(shape[1] / shape[0]), 0.4, 2.5)
        size = round(SIDE * stretch), round(SIDE / stretch)
        method = cv2.INTER_AREA if pixels.shape[0] * pixels.shape[1] > SIDE**2 else cv2.INTER_LINEAR
        small = cv2.resize(np.ascontiguousarray(pixels[..., :3]), size, interpolation=method)
        grey = np.atleast_3d(small).mean(axis=2, dtype=np.float32).round().astype(np.uint8)
        even = (128 + 50 * detail(grey)).clip(0, 255).astype(np.uint8)
        points, codes = _corners(cv2.flip(even, 1))
        return View(
            grey,
            _corners(even),
            Corners(np.abs(points - np.array([size[0] - 1, 0], np.float32)), codes),
            pixels.shape[0] * pixels.shape[1] < _COARSE**2,
        )


def detail(grey: np.ndarray) -> np.ndarray:
    """A picture less its blur, with the same contrast everywhere. Another light or exposure changes that little."""
    values = grey.astype(np.float32)
    fine = cv2.GaussianBlur(values, (0, 0), 0.8) - cv2.GaussianBlur(values, (0, 0), 2.5)
    return np.asarray(fine / (np.sqrt(cv2.blur(fine * fine, (13, 13)).clip(0)) + _FLAT))


def _corners(picture: np.ndarray) -> Corners:
    orb = cv2.ORB.create(_CORNERS, 1.2, 3, edgeThreshold=_PATCH // 2 + 1, patchSize=_PATCH, fastThreshold=10)
    found, codes = orb.detectAndCompute(picture, None)
    points = np.array([each.pt for each in found], np.float32).reshape(-1, 2)
    return Corners(points, codes if found else np.zeros((0, 32), np.uint8))


def alignment(ours: Corners, theirs: Corners) -> np.ndarray | None:
    """The affine map that lays one view on another, if enough corners agree on one."""
    if min(len(ours.points), len(theirs.points)) < _LEAST_MATCHES:
        return None
    matches = [
        each for each in cv2.BFMatcher(cv2.NORM_HAMMING, True).match(ours.codes, theirs.codes) if each.distance < 64
    ]
    best = sorted(matches, key=lambda each: each.distance)[:40]
    if len(best) < _LEAST_MATCHES:
        return None
    points = ours.points[[each.queryIdx for each in best]], theirs.points[[each.trainIdx for each in best]]
    matrix, agreeing = cv2.estimateAffine2D(*points, ransacReprojThreshold=2.5, maxIters=200)
    if matrix is None or agreeing.sum() < _LEAST_MATCHES:
        return None
    scales = np.linalg.svd(matrix[:, :2], compute_uv=False)
    return matrix if scales.min() > 0.5 and scales.max() < 2 else None


def agreement(ours: np.ndarray, theirs: np.ndarray, matrix: np.ndarray) -> float:
    """The share of blocks in which two details agree, once aligned. Blocks that are flat in either do not count.

    Pictures that merely look alike agree along a rim, a logo or a horizon, and nowhere else.
    """
    size = theirs.shape[::-1]
    moved = cv2.warpAffine(ours, matrix, size)
    covered = cv2.warpAffine(np.ones_like(ours), matrix, size).mean()
    if covered * max(1, theirs.size / ours.size / abs(np.linalg.det(matrix[:, :2]))) < _LEAST_OVERLAP:
        return 0
    blocks = size[0] // _BLOCK, size[1] // _BLOCK
    both, first, second = (
        cv2.resize(each, blocks, interpolation=cv2.INTER_AREA) for each in (moved * theirs, moved**2, theirs**2)
    )
    has_detail = np.minimum(first, second) > 0.05
    agrees = both > _AGREES * np.sqrt(first * second)
    return float((agrees & has_detail).sum() / max(has_detail.sum(), 0.15 * has_detail.size))
