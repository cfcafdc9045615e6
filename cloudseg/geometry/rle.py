"""Run-length encoding (RLE) of masks.

As text, runs are 1-based `start length` pairs. In memory they are *edges*: one rising array
`[start, stop, start, stop, ...]` of 0-based half-open spans that neither touch nor overlap.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from cloudseg.geometry.resize import MAX_SCENE_PIXELS, Size, in_rows, method_named, parse_size, show_size
from cloudseg.system.errors import CloudsegError, unknown

ORDERS = ("columns", "rows")
EXCEL_CELLS = (32_767, 32_766)  # The cut may have ended on a space.
EXCEL_CUT = "the cell ends at Excel's limit of 32,767 characters, so Excel may have cut it: use the original file"
_NOTHING = ("", "-1", "-1.0", "nan", "none", "<na>", "na", "null")
NO_EDGES = np.zeros(0, np.int64)


class Dialect(NamedTuple):
    """How a competition writes runs as text. The defaults are Kaggle's usual form."""

    base: int = 1
    """The first pixel's number."""
    relative: bool = False
    """Whether a run's start is counted from the end of the run before it."""
    empty: str = ""


USUAL = Dialect()


def rle2mask(
    rle: str | float | None, shape: Size, resize: Size | None = None, method: str = "area", *, order: str = "columns"
) -> np.ndarray:
    """Decode runs over `shape` into a uint8 0/1 mask.

    Args:
        rle: 1-based `start length` pairs. Blank text, None, NaN and -1 are the empty mask.
        shape: the (height, width) that the runs were written for.
        resize: another size for the mask, which is then made straight from the runs.
        method: the downsample method on whose grid it is resized.
        order: whether the runs go down "columns" or along "rows".
    """
    shape = parse_size(shape, "shape")
    target = shape if resize is None else parse_size(resize, "resize")
    rows, columns = (method_named(method).points(*axis) for axis in zip(shape, target))
    try:
        edges = parse(rle)
        check_inside(edges, shape)
    except CloudsegError as error:
        raise CloudsegError(f"Bad RLE: {error}.") from None
    return Sampler(shape, rows, columns, _known(order))(edges)


def mask2rle(mask: Any, *, order: str = "columns") -> str:
    """Encode a mask as RLE text. The empty mask is the empty string.

    Args:
        mask: (H, W) booleans, 0/1 or 0/255.
        order: whether the runs go down "columns" or along "rows".
    """
    mask = np.asarray(mask)
    if mask.ndim != 2:
        raise CloudsegError(f"A mask has the shape (height, width); got {mask.shape}. Encode one class at a time.")
    on = mask != 0
    if mask.dtype != bool and not any(np.array_equal(on, mask == value) for value in (1, 255)):
        raise CloudsegError("A mask holds only 0/1 or 0/255. Threshold it first, as in `mask > 0.5`.")
    return to_text(encode(on, _known(order)))


def _known(order: str) -> str:
    if order not in ORDERS:
        raise unknown("pixel order", order, ORDERS)
    return order


def parse(rle: Any, strict: bool = False, dialect: Dialect = USUAL) -> np.ndarray:
    """The edges of RLE text. Runs may overlap and come in any order, unless `strict` asks for Kaggle's form."""
    text = str(rle).strip()
    if text == dialect.empty or (not strict and text.lower() in _NOTHING):
        return NO_EDGES
    if not text:
        raise CloudsegError(f"it is blank, and this competition writes an empty mask as {dialect.empty}")
    try:
        edges = _spans(text, dialect)
    except CloudsegError:
        if len(text) in EXCEL_CELLS:
            raise CloudsegError(EXCEL_CUT) from None
        raise
    gaps = edges[2::2] - edges[1:-1:2]
    if strict and (gaps < 0).any():
        run = int(np.argmax(gaps < 0)) + 2
        raise CloudsegError(f"run {run} starts before run {run - 1} ends; runs must be sorted and not overlap")
    return union([edges]) if (gaps <= 0).any() else edges


def _spans(text: str, dialect: Dialect) -> np.ndarray:
    if not text.isascii():
        text = " ".join(text.split())  # Spreadsheets and web pages bring no-break spaces.
    if text.encode(errors="replace").translate(None, b"0123456789 \t\r\n"):
        word = next((word for word in text.split() if not (word.isascii() and word.isdigit())), text)
        raise CloudsegError(f"{word[:30]!r} is not a positive whole number; runs are 'start length' pairs")
    numbers = np.fromstring(text, dtype=np.int64, sep=" ")
    if len(numbers) % 2:
        raise CloudsegError(f"an odd count of numbers ({len(numbers):,}); runs are 'start length' pairs")
    if numbers[1::2].min() < 1:
        raise CloudsegError(f"run {np.argmin(numbers[1::2]) + 1} has length 0")
    starts = numbers[:1] if dialect.relative else numbers[::2]
    if starts.min() < dialect.base:
        raise CloudsegError(f"run {np.argmin(starts) + 1} starts at 0, but pixels count from 1")
    if numbers.max() > MAX_SCENE_PIXELS:
        raise CloudsegError(f"a run goes past the end of any image (the limit is {MAX_SCENE_PIXELS:,} pixels)")
    starts -= dialect.base
    if dialect.relative:
        return numbers.cumsum()
    numbers[1::2] += numbers[::2]
    return numbers


def check_inside(edges: np.ndarray, shape: Size) -> None:
    if len(edges) and edges[-1] > shape[0] * shape[1]:
        raise CloudsegError(
            f"a run ends at pixel {edges[-1]:,}, past the end of {show_size(shape)} ({shape[0] * shape[1]:,})"
        )


def union(masks: Sequence[np.ndarray]) -> np.ndarray:
    """The edges of everything that the spans in `masks` cover."""
    spans = np.concatenate([NO_EDGES, *masks])
    if not len(spans):
        return spans
    starts = np.sort(spans[::2])
    stops = np.sort(spans[1::2])
    spans[::2], spans[1::2] = starts, stops
    kept = np.ones(len(spans), bool)
    kept[1:-1:2] = kept[2::2] = starts[1:] > stops[:-1]
    return spans[kept]


def without(edges: np.ndarray, removed: np.ndarray) -> np.ndarray:
    """The edges of what the first mask covers and the second does not."""
    # Where one mask lies inside another, their difference has the edges that only one of them has.
    return np.setxor1d(union([edges, removed]), removed)


def overlap(masks: Sequence[np.ndarray]) -> bool:
    """Whether any two of these masks share a pixel."""
    return len(masks) > 1 and area(union(masks)) < sum(map(area, masks))


def apart(masks: Sequence[np.ndarray], order: Iterable[int]) -> list[np.ndarray]:
    """The edges of masks that are drawn over each other, in the order of these positions."""
    bounds = np.unique(np.concatenate([NO_EDGES, *masks]))
    pieces = [pixels(np.searchsorted(bounds, edges)) for edges in masks]
    owners = np.zeros(len(bounds), int)
    for position in order:
        owners[pieces[position]] = position
    kept = (own[owners[own] == position] for position, own in enumerate(pieces))
    return [union([np.column_stack([bounds[own], bounds[own + 1]]).ravel()]) for own in kept]


def pixels(edges: np.ndarray) -> np.ndarray:
    """The 0-based number of every pixel in the spans."""
    lengths = edges[1::2] - edges[::2]
    return np.asarray(np.arange(lengths.sum()) + (edges[1::2] - lengths.cumsum()).repeat(lengths))


def area(edges: np.ndarray) -> int:
    return int(edges[1::2].sum() - edges[::2].sum())


def encode(mask: np.ndarray, order: str = "columns") -> np.ndarray:
    """The edges of a boolean mask."""
    lines = mask
    if order == "columns":  # OpenCV transposes several times faster than NumPy copies a transposed view.
        lines = cv2.transpose(np.asarray(mask, bool).view(np.uint8)).view(bool) if mask.size else mask
    padded = np.zeros(mask.size + 2, bool)
    padded[1:-1].reshape(lines.shape)[:] = lines
    return np.flatnonzero(padded[1:] != padded[:-1])


def decode(edges: np.ndarray, size: Size, order: str = "columns") -> np.ndarray:
    """The uint8 0/1 mask of some edges, at the size that they were written for."""
    check_inside(edges, size)
    return Sampler(size, np.arange(size[0]), np.arange(size[1]), order)(edges)


def encode_labels(labels: np.ndarray, order: str = "columns") -> dict[int, np.ndarray]:
    """The edges of each whole number in an (H, W) array. One pass finds them all."""
    flat = labels.ravel("F" if order == "columns" else "C")
    bounds = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1], True])
    values = flat[bounds[:-1]]
    ranks = np.argsort(values, kind="stable")
    found, firsts = np.unique(values[ranks], return_index=True)
    spans = np.split(np.column_stack([bounds[ranks], bounds[ranks + 1]]), firsts[1:])
    return {value: each.ravel() for value, each in zip(found.tolist(), spans)}


def encode_pixels(pixels: np.ndarray, size: Size, order: str = "columns") -> np.ndarray:
    """The edges of a mask that is given as positions in an image of `size`, counted along its rows."""
    rows, columns = np.divmod(pixels, size[1])
    numbers = columns * size[0] + rows if order == "columns" else pixels
    return union([np.column_stack([numbers, numbers + 1]).ravel()])


def in_window(edges: np.ndarray, size: Size, window: tuple[slice, ...], order: str = "columns") -> np.ndarray:
    """The edges of a window of a mask, counted in that window. The work goes with the window's lines, not its area."""
    along, lines = window if order == "columns" else window[::-1]
    length = along.stop - along.start
    starts = np.arange(lines.start, lines.stop) * size[0 if order == "columns" else 1] + along.start
    first = np.searchsorted(edges, starts, "right") // 2
    counts = np.maximum((np.searchsorted(edges, starts + length) + 1) // 2 - first, 0)
    spans = edges.reshape(-1, 2)[pixels(np.column_stack([first, first + counts]).ravel())]
    line = np.arange(len(starts)).repeat(counts)[:, None]
    return union([((spans - starts[line]).clip(0, length) + line * length).ravel()])


def encode_window(mask: np.ndarray, top: int, left: int, size: Size, order: str = "columns") -> np.ndarray:
    """The edges of a small boolean mask whose first pixel lies at (top, left) in an image of `size`."""
    axis = 0 if order == "columns" else 1
    padded = np.pad(mask, [(0, 1 - axis), (0, axis)])  # So that no run goes on into the next line.
    line, along = np.divmod(encode(padded, order), padded.shape[axis])
    return union([(line + (left, top)[axis]) * size[axis] + along + (top, left)[axis]])


def to_text(edges: np.ndarray, dialect: Dialect = USUAL) -> str:
    numbers = np.diff(edges, prepend=-dialect.base)
    if not dialect.relative:
        numbers[::2] = edges[::2] + dialect.base
    return " ".join(map(str, numbers.tolist())) or dialect.empty


class Sampler:
    """Turns edges over `shape` into `mask[rows][:, columns]`, without making the full-size mask.

    The sampled pixels, taken in run order, form a smaller image. An edge's place in it is the number of
    sampled pixels that come before the edge, which two look-ups give.
    """

    def __init__(self, shape: Size, rows: np.ndarray, columns: np.ndarray, order: str = "columns") -> None:
        self.transposed = order == "columns"
        lines, along = (columns, rows) if self.transposed else (rows, columns)
        self.line_length = shape[0] if self.transposed else shape[1]
        # Enlarging samples a line twice, which would break the run order: decode it once, then repeat it.
        self.lines, repeats = np.unique(lines, return_inverse=True)
        self.repeats = repeats if len(self.lines) < len(lines) else None
        self.along = along
        self.size: Size = len(rows), len(columns)
        """That of the result."""

    @staticmethod
    def in_volume(shape: Size, slices: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> "Sampler":
        """The same for three axes. A volume's RLE always goes along its rows."""
        sampler = Sampler(in_rows(shape), (slices[:, None] * shape[1] + rows).ravel(), columns, "rows")
        sampler.size = len(slices), len(rows), len(columns)
        return sampler

    def _places(self, edges: np.ndarray) -> np.ndarray:
        line, offset = np.divmod(edges, self.line_length)
        before = np.searchsorted(self.lines, line)
        on_sampled_line = self.lines.take(before, mode="clip") == line
        return np.asarray(before * len(self.along) + on_sampled_line * np.searchsorted(self.along, offset))

    def __call__(self, edges: np.ndarray) -> np.ndarray:
        lengths = np.diff(self._places(edges), prepend=0, append=len(self.lines) * len(self.along))
        values = np.zeros(len(lengths), np.uint8)
        values[1::2] = 1
        mask = values.repeat(lengths).reshape(len(self.lines), -1)
        if self.repeats is not None:
            mask = mask[self.repeats]
        return cv2.transpose(mask) if self.transposed else mask.reshape(self.size)

    def pixels_of(self, masks: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The sampled pixels of each mask in turn, counted along the rows, and the area of each that has any.

        No image is drawn, so the time goes with the masks' areas alone.
        """
        places = self._places(np.concatenate([NO_EDGES, *masks]))
        owners = np.arange(len(masks)).repeat([len(edges) // 2 for edges in masks]).repeat(places[1::2] - places[::2])
        line, offset = np.divmod(pixels(places), len(self.along))
        line_count = len(self.lines)
        if self.repeats is not None:
            spans = np.searchsorted(self.repeats, np.column_stack([line, line + 1]))
            offset, owners = (each.repeat(spans[:, 1] - spans[:, 0]) for each in (offset, owners))
            line = pixels(spans.ravel())
            line_count = len(self.repeats)
        areas = np.bincount(owners)
        return offset * line_count + line if self.transposed else line * len(self.along) + offset, areas[areas > 0]
