"""Trying the settings that a question proposes, so that the user is offered only those that read."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.questions import Offer, Question
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.packed import EMPTY_RLE, unpack
from cloudseg.data.finding.layout import Discovery
from cloudseg.data.finding.other_files import check_splits_are_followed
from cloudseg.data.images.base import ImageSet
from cloudseg.data.labels.plausibility import refuse_odd_labels
from cloudseg.data.sources.acceptance import accepted
from cloudseg.data.sources.source import open_source
from cloudseg.geometry import rle
from cloudseg.system.digests import stamp_of
from cloudseg.system.errors import CloudsegError, counted, some
from cloudseg.system.sampling import spread

_MOST_TRIALS = 40
_MOST_OFFERS = 12
_MOST_QUESTIONS = 3
"""An answer may raise another question. Both answers are then offered together."""
_MOST_CASES, _MOST_BYTES = 2000, 300_000_000
"""A larger data set is tried on a part."""
_ALTERNATIVES = {"values", "ignore"}
_OF_IMAGES = {"bands", "orientation", "image_array", "skip_bad", "test", "root", "trust_long_cells"}
"""These keys do not say what is labelled, so they are not to blame if little is."""


@contextmanager
def tried_advice() -> Iterator[None]:
    """Replace the offers of any question that is raised with those that work, each with what it gives."""
    try:
        yield
    except CloudsegError as error:
        if not (
            error.question and error.question.offers and (data := error.question.data) and (data.root or data.images)
        ):
            raise
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            answered = _Trials().answered(error.question, type(error))
        answered.question = None
        raise answered from None


@dataclass
class _Trials:
    discover: Discovery = field(default_factory=Discovery)
    count: int = 0
    faults: list[str] = field(default_factory=list)

    def answered(self, question: Question, kind: type[CloudsegError]) -> CloudsegError:
        assert question.data
        found = tried = list(self._working(question.data, question, {}, _MOST_QUESTIONS))
        most = max((_with_masks(catalog) for _, catalog in found), default=0)
        found = [each for each in found if _OF_IMAGES.issuperset(each[0]) or not _is_nearly_empty(each[1], most)]
        found.sort(key=lambda each: _shares(each[1]).sum() > 0.8 and len(each[1].target.foreground) == 1)
        if not found and (fault := self.faults[0] if self.faults else "almost nothing is labelled." * bool(tried)):
            question = question._replace(cause=f"{question.cause} With the settings that might mend it, {fault}")
        offers, catalogs = zip(*found[:_MOST_OFFERS]) if found else ((), ())
        return question._replace(offers=offers).error(list(map(_described, catalogs)), kind)

    def _working(
        self, data: DataConfig, question: Question, chosen: Offer, depth: int
    ) -> Iterator[tuple[Offer, Catalog]]:
        settled = {*chosen, *(_ALTERNATIVES if _ALTERNATIVES & set(chosen) else ())}
        for offer in (each for each in question.offers if settled.isdisjoint(each)):
            if self.count == _MOST_TRIALS:
                return
            self.count += 1
            settings = {**chosen, **offer}
            try:
                catalog = self._read(replace(data, **settings, typed=[*data.typed, *settings]))
            except CloudsegError as error:
                if error.question and error.question.offers and depth > 1:
                    yield from self._working(data, error.question, settings, depth - 1)
                elif not chosen and "skip_bad" not in offer:
                    self.faults.append(f"another fault shows: {error}")
            else:
                yield settings, catalog

    def _read(self, data: DataConfig) -> Catalog:
        """What training would make of the labels. No image is decoded, unless to choose its window."""
        layout = self.discover(data)
        source = open_source(layout)
        assert source.labels
        if (count := _affordable(source.images)) < len(source.images.whole.ids):
            labels = source.labels.sampled(count)
            source = replace(source, labels=labels, images=labels.open_images(source.hashes, None)).as_claimed()
        catalog = accepted(source, source.catalog, [])
        if _with_masks(catalog):
            refuse_odd_labels(catalog, data)
        check_splits_are_followed(layout.splits)
        if not catalog.target.foreground:
            raise CloudsegError("No class would be left.")
        if _is_a_picture(catalog):
            raise CloudsegError("The masks vary from pixel to pixel, as a picture does.")
        if len(catalog.skipped) > 2 * len(catalog.cases):
            raise CloudsegError("Most of the images would be left out.")
        return catalog


def _affordable(images: ImageSet) -> int:
    few = spread(images.whole.ids, 10)
    size = sum((stamp_of(file) or (0, 0))[1] for name in few for file in images.whole.files(name)) / max(1, len(few))
    return int(np.clip(_MOST_BYTES / max(1, size), 4, _MOST_CASES))


def _shares(catalog: Catalog) -> np.ndarray:
    return np.asarray(catalog.shares)[catalog.target.foreground]


def _with_masks(catalog: Catalog) -> int:
    return int(catalog.has_mask.sum())


def _is_a_picture(catalog: Catalog) -> bool:
    masks = [unpack(packed) for each in spread(catalog.entries, 3) for packed in each.rles.values()]
    return _shares(catalog).sum() > 0.5 and sum(map(rle.area, masks)) < 1.5 * sum(map(len, masks))


def _is_nearly_empty(catalog: Catalog, most: int) -> bool:
    """Whether its masks are specks, or are in far fewer cases than another reading's."""
    pixels = _shares(catalog).sum() * sum(math.prod(each.label_size) for each in catalog.entries)
    return bool(pixels < 4 * _with_masks(catalog) or 20 * _with_masks(catalog) <= most)


def _percent(share: float) -> str:
    return f"{np.format_float_positional(100 * share, 2, fractional=False, trim='-')}%"


def _described(catalog: Catalog) -> str:
    names, shares = [catalog.classes[label] for label in catalog.target.foreground], _shares(catalog)
    each = some(f"{name} {_percent(share)}" for name, share in zip(names, shares)) if len(names) > 1 else names[0]
    count = f"{len(names)} class{'' if len(names) == 1 else 'es'}"
    text = (
        f"{count} ({each}), on {_percent(min(1, shares.sum()))} of the {catalog.kind.pixel_noun}s of "
        f"{counted(len(catalog.cases), catalog.whole_cases.noun)}"
    )
    ignored = np.mean(
        [rle.area(unpack(each.ignored or EMPTY_RLE)) / math.prod(each.label_size) for each in catalog.entries]
    )
    objects = sum(len(parts) for each in catalog.entries for parts in each.objects.values())
    return "; ".join(
        [text, *[f"{_percent(float(ignored))} ignored"] * bool(ignored), *[counted(objects, "object")] * bool(objects)]
    )
