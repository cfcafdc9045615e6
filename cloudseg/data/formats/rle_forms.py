"""How a table's cells hold the runs of a mask. `data.rle_form` chooses among these."""

import base64
import binascii
import json
import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.geometry import coco, rle
from cloudseg.geometry.resize import Size, parse_size
from cloudseg.system.errors import CloudsegError

_LONGEST = 1 << 26
"""The most characters that one object's compressed text may grow to."""


class Runs(NamedTuple):
    """One object or mask in a cell."""

    text: str
    """`start length` pairs, in the table's dialect."""
    confidence: float | None = None


class RleForm:
    """Kaggle's usual form: a cell holds one mask or object, as `start length` pairs."""

    lists_objects = False
    """Whether one cell holds all the objects of a mask."""
    size_columns: tuple[str, ...] = ()
    """The columns with the image's size, which come before the runs."""

    def __init__(self, dialect: rle.Dialect = rle.USUAL) -> None:
        self.dialect = dialect

    def read(self, cell: str, size: Sequence[str], strict: bool) -> list[Runs]:
        """What a cell holds, which is one item at least. `size` has the cells of `size_columns`."""
        return [Runs(cell)]

    def write(self, parts: Sequence[np.ndarray], confidences: Sequence[float], size: Size) -> list[list[str]]:
        """The cells for the edges of a mask's parts, row by row. Rows must not overlap, so the surer object wins."""
        if rle.overlap(parts):
            parts = list(filter(len, rle.apart(parts, np.argsort(confidences, kind="stable"))))
        return [[rle.to_text(edges, self.dialect)] for edges in parts or [rle.NO_EDGES]]


class JsonLists(RleForm):
    """Recod.ai's form: a JSON list of pairs for each object, joined by semicolons."""

    lists_objects = True

    def read(self, cell: str, size: Sequence[str], strict: bool) -> list[Runs]:
        if cell.casefold() in ("", self.dialect.empty.casefold()):
            return [Runs(cell if strict else self.dialect.empty)]
        if not (strict or cell.startswith("[")):
            return [Runs(cell)]
        try:
            lists = [json.loads(part) for part in cell.split(";") if strict or part.strip()]
            return [Runs(" ".join(map(str, list.copy(numbers)))) for numbers in lists]
        except (ValueError, TypeError, RecursionError):
            raise CloudsegError(f"expected lists such as [1, 2];[5, 1], and got {cell[:30]!r}") from None

    def write(self, parts: Sequence[np.ndarray], confidences: Sequence[float], size: Size) -> list[list[str]]:
        lists = (f"[{rle.to_text(edges, self.dialect).replace(' ', ', ')}]" for edges in parts)
        return [[";".join(lists) or self.dialect.empty]]


class CocoStrings(RleForm):
    """HuBMAP vasculature's form: `0 confidence mask` for each object. A mask is COCO's text, then zlib and base64."""

    lists_objects = True
    size_columns = ("height", "width")

    def read(self, cell: str, size: Sequence[str], strict: bool) -> list[Runs]:
        words = cell.split()
        if len(words) % 3 or set(words[::3]) - {"0"}:
            raise CloudsegError(f"expected `0 confidence mask` for each object, and got {cell[:30]!r}")
        if not words:
            return [Runs(self.dialect.empty, 0)]
        shape = parse_size("x".join(each.removesuffix(".0") for each in size), "its height and width")
        try:
            confidences = list(map(float, words[1::3]))
            texts = [zlib.decompressobj().decompress(base64.b64decode(each), _LONGEST) for each in words[2::3]]
        except (ValueError, binascii.Error, zlib.error):
            raise CloudsegError("a confidence is no number, or a mask is not zlib's output in base64") from None
        if not all(map(math.isfinite, confidences)):
            raise CloudsegError("a confidence is no number")
        return [
            Runs(rle.to_text(coco.decode(text, shape), self.dialect), each) for text, each in zip(texts, confidences)
        ]

    def write(self, parts: Sequence[np.ndarray], confidences: Sequence[float], size: Size) -> list[list[str]]:
        masks = (base64.b64encode(zlib.compress(coco.encode(edges, size).encode(), 9)).decode() for edges in parts)
        return [[*map(str, size), " ".join(f"0 {each:.6f} {mask}" for each, mask in zip(confidences, masks))]]


def form_of(data: DataConfig) -> RleForm:
    return {"pairs": RleForm, "json": JsonLists, "coco": CocoStrings}[data.rle_form](data.dialect)
