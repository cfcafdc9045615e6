"""Blank areas: the bare glass of a slide, and the black of no-data. Both are flat, and are either bright or black."""

import cv2
import numpy as np

CELL = 32
"""Blankness is judged in squares of this many pixels."""
_SMOOTHING = 4
_FLAT = 12
_BRIGHT = 180
_BLACK = 6


def by_cell(plane: np.ndarray, reduce: np.ufunc, side: int = CELL) -> np.ndarray:
    """Each square of an array's first two axes, reduced to one value. The last ones may be smaller."""
    whole = len(plane) // side * side
    rows = [reduce.reduce(plane[:whole].reshape(-1, side, *plane.shape[1:]), axis=1)] if whole else []
    rows += [reduce.reduce(plane[whole:], axis=0, keepdims=True)] if whole < len(plane) else []
    return np.asarray(reduce.reduceat(np.concatenate(rows), np.arange(0, plane.shape[1], side), axis=1))


def blank_cells(pixels: np.ndarray) -> np.ndarray:
    """For each cell of uint8 (H, W, channels), whether it is blank."""
    lowest, highest = by_cell(pixels, np.minimum), by_cell(pixels, np.maximum)
    black = highest.max(axis=2) <= _BLACK
    bright = lowest.min(axis=2) >= _BRIGHT
    if pixels.shape[2] > 3 or not bright.any():
        return np.asarray(black)
    smooth = cv2.blur(pixels, (_SMOOTHING, _SMOOTHING)).reshape(pixels.shape)  # Glass has a scanner's noise.
    flat = (by_cell(smooth, np.maximum) - by_cell(smooth, np.minimum)).max(axis=2) <= _FLAT
    return np.asarray(black | (bright & flat))


def is_blank(tile: np.ndarray) -> bool:
    few = tile[CELL // 2 :: CELL, CELL // 2 :: CELL]  # These settle it for nearly every tile that is not blank.
    return bool(((few >= _BRIGHT) | (few <= _BLACK)).all() and blank_cells(np.ascontiguousarray(tile)).all())
