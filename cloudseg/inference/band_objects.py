"""The objects of an image that is predicted in bands. One that crosses from a band into the next stays one object."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from cloudseg.config.target import Target
from cloudseg.data.cases.packed import pack, unpack
from cloudseg.geometry import rle
from cloudseg.geometry.bands import BAND_PIXELS, Rows
from cloudseg.geometry.numbered import DIGITS, Numbered
from cloudseg.geometry.outlines import Patch, patches
from cloudseg.geometry.tiles import bands_of
from cloudseg.inference.bands import Bands
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.rule import Decision, Rule
from cloudseg.submission.rows import Encoded, encoded

T = TypeVar("T")


class Numbering:
    """Gives one class's objects their numbers in the whole image, band by band."""

    def __init__(self, may_touch: bool) -> None:
        self.may_touch = may_touch
        self.count = 0
        self.below: np.ndarray | None = None
        """The numbers in the next band's first rows, as the last band saw them."""
        self.merged: dict[int, int] = {}
        """The numbers that the last band has shown to be parts of one object, each with the one that stays."""

    def table(self, own: Numbered, below: np.ndarray | None) -> np.ndarray:
        """The number for each of a band's own labels. `below` has its labels for the next band's first rows."""
        from scipy.cluster.hierarchy import DisjointSet

        links = self._links(own.labels).T.tolist()
        same = DisjointSet([each for ours, earlier in links for each in (-ours, earlier)])
        for ours, earlier in links:
            same.merge(-ours, earlier)
        table = np.zeros(len(own.confidences), np.int64)
        self.merged = {}
        for group in same.subsets():
            first, *others = sorted(each for each in group if each > 0)
            table[[-each for each in group if each < 0]] = first
            self.merged |= dict.fromkeys(others, first)
        new = np.flatnonzero((own.areas > 0) & (table == 0))
        table[new] = self.count + 1 + np.arange(len(new))
        self.count += len(new)
        self.below = None if below is None else table[below]
        return table

    def _links(self, labels: np.ndarray) -> np.ndarray:
        """(2, n): labels in a band's first rows, each with an earlier number for the same pixels."""
        if self.below is None:
            return np.zeros((2, 0), int)
        rows = labels[: len(self.below)]
        both = (rows > 0) & (self.below > 0)
        codes, shared = np.unique(rows[both].astype(np.int64) * (self.count + 1) + self.below[both], return_counts=True)
        pairs = np.array(np.divmod(codes, self.count + 1))
        if not self.may_touch:
            return pairs
        # Two bands may differ by a pixel where objects touch, and that must not join them.
        totals = [
            np.bincount(places, shared)[places]
            for places in (np.unique(side, return_inverse=True)[1] for side in pairs)
        ]
        return np.asarray(pairs[:, 2 * shared > np.minimum(*totals)])


class NumberedBand(NamedTuple):
    top: int
    evidence: Evidence
    objects: list[Numbered]
    """By class, numbered within the band."""
    tables: list[np.ndarray]
    """For each class, the number in the whole image for each of those."""
    numberings: list[Numbering]


def numbered_bands(bands: Bands, rule: Rule, target: Target) -> Iterator[NumberedBand]:
    rows, (height, width) = Rows(bands.planes()), bands.size
    context = rule.family.context
    numberings = [Numbering(may_touch=context > 0) for _ in target.classes]
    for band in bands_of(bands.size, max(BAND_PIXELS, 2 * context * width)):
        top, bottom, _ = band.indices(height)
        first = max(top - context, 0)
        planes = rows.between(first, min(bottom + context, height)).swapaxes(0, 1)
        seen = rule.objects(bands.from_planes(planes))
        own = slice(top - first, bottom - first)
        objects = [each.mapped(itemgetter(own)) for each in seen]
        # A connected part goes on wherever the next row has a mask under its last one.
        below = slice(own.stop, own.stop + context // 2) if context else slice(-1, None)
        tables = [
            numbering.table(each, whole.labels[below] if bottom < height else None)
            for numbering, each, whole in zip(numberings, objects, seen)
        ]
        yield NumberedBand(top, bands.from_planes(planes[:, own]), objects, tables, numberings)


@dataclass
class Pieces(Generic[T]):
    """One object, as a piece for each band that it lies in."""

    label: int = 0
    pieces: list[T] = field(default_factory=list)
    area: int = 0
    levels: int = 0
    """The sum of its pixels' uint8 probabilities."""
    sureness: float = 0
    """The sum of its pieces' confidences, each times its area."""

    @property
    def confidence(self) -> float:
        return float(np.round(self.sureness / self.area, DIGITS))

    def take_in(self, other: "Pieces[T]") -> None:
        self.label = other.label
        self.pieces += other.pieces
        self.area += other.area
        self.levels += other.levels
        self.sureness += other.sureness


def whole_objects(
    bands: Bands, rule: Rule, target: Target, piece: Callable[[Patch], T], skipped: Collection[str] = ()
) -> Iterator[list[Pieces[T]]]:
    """The objects that end in each band. `piece` makes what is kept of a patch, which lies on the whole image.

    The classes in `skipped` have none.
    """
    unfinished: list[dict[int, Pieces[T]]] = [defaultdict(Pieces) for _ in target.classes]
    for top, evidence, by_class, tables, numberings in numbered_bands(bands, rule, target):
        ended = []
        for label, (objects, table, numbering) in enumerate(zip(unfinished, tables, numberings)):
            if target.classes[label] in skipped:
                continue
            for number, stays in numbering.merged.items():
                objects[stays].take_in(objects.pop(number))
            confidences = by_class[label].confidences.tolist()
            for patch in patches(*by_class[label].layers):
                height, width = patch.mask.shape
                levels = evidence.maps[label, patch.top : patch.top + height, patch.left : patch.left + width][
                    patch.mask > 0
                ]
                kept, area = piece(patch._replace(top=top + patch.top)), len(levels)
                found = Pieces(label, [kept], area, int(levels.sum()), area * confidences[patch.number])
                objects[int(table[patch.number])].take_in(found)
            going_on = set() if numbering.below is None else set(np.unique(numbering.below).tolist())
            ended += [objects.pop(number) for number in sorted(objects.keys() - going_on)]
        yield ended


def encoded_as_it_comes(target: Target, rule: Rule, bands: Evidence | Bands, order: str) -> list[Encoded]:
    """Each class's mask, ready for a table, whether the image was predicted whole or in bands."""
    if not isinstance(bands, Bands):
        return encoded(target, Decision(rule, bands), order)
    size = bands.size

    def packed(mask: np.ndarray, top: int, left: int = 0) -> bytes:
        return pack(rle.encode_window(mask, top, left, size, order))

    def united(parts: list[bytes]) -> bytes:
        return pack(rle.union(list(map(unpack, parts))))

    if not target.keeps_objects:
        by_band = [[packed(mask, top) if mask.any() else None for mask in rule.masks(each)] for top, each in bands]
        by_class = (list(filter(None, own)) for own in zip(*by_band))
        return [Encoded([united(own)], [1], size) if own else Encoded(size=size) for own in by_class]
    found: list[list[tuple[bytes, float]]] = [[] for _ in target.classes]
    for ended in whole_objects(bands, rule, target, lambda patch: packed(patch.mask > 0, patch.top, patch.left)):
        for each in ended:
            found[each.label].append((united(each.pieces), each.confidence))
    return [Encoded([part for part, _ in own], [sureness for _, sureness in own], size) for own in found]
