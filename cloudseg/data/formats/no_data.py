"""Finding the values of an image that mean "nothing was measured here"."""

import math

import numpy as np

from cloudseg.data.formats.stored import Header

_USUAL_MARKS = (-999, -9999, -99999, -32767, -32768, -(2**31) + 1, -(2**31))
"""What maps and satellite images hold for no data, often without saying so."""
APART = 100
"""Such a value is a mark only if all measurements are this far above it. In a CT scan, -999 is air."""
_HUGE = 1e30


def may_have_gaps(header: Header) -> bool:
    return header.has_mask or header.no_data is not None or np.dtype(header.dtype).kind in "if"


def gaps_in(values: np.ndarray, declared: float | None = None) -> np.ndarray | None:
    """Booleans of the shape of `values`: whether each is no data. It is None if none is.

    `declared` is the mark that the file names. NaN, infinity and the usual marks count without that.
    """
    if declared is None and values.dtype.kind not in "if":
        return None
    gaps = ~(np.abs(values) < _HUGE) if values.dtype.kind == "f" else np.zeros(values.shape, bool)
    if declared is not None and abs(declared) < _HUGE:
        gaps |= values == (values.dtype.type(declared) if values.dtype.kind == "f" else declared)
    if values.dtype.kind in "if" and _least(values, gaps) in _USUAL_MARKS:
        marks = [mark for mark in _USUAL_MARKS if (values == mark).any()]
        marked = gaps | np.isin(values, marks)
        rest = _least(values, marked)
        gaps |= np.isin(values, [mark for mark in marks if rest > mark + APART])
    return gaps if gaps.any() else None


def _least(values: np.ndarray, left_out: np.ndarray) -> float:
    kept = values[~left_out] if left_out.any() else values
    return float(kept.min()) if kept.size else math.inf
