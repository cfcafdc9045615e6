"""Building the catalog of any images and labels.

Whatever should be the same in every label format is decided here: what becomes of images without labels, whether
objects are kept, that ignored pixels have no class, and what the task asks of the masks.
"""

import math
import shlex
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog, target_of
from cloudseg.data.cases.entry import Entry
from cloudseg.data.cases.packed import EMPTY_RLE, pack, united, unpack
from cloudseg.data.cases.problems import ProblemKind, Problems
from cloudseg.data.formats.reading import Reading
from cloudseg.data.images.base import BadImage, ImageSet
from cloudseg.data.labels.base import ImageLabels, Labels, Unlisted
from cloudseg.data.labels.plausibility import odd_labels
from cloudseg.geometry import rle
from cloudseg.geometry.resize import METHODS
from cloudseg.system.errors import CloudsegError, counted, some
from cloudseg.system.names import one_spelling


def catalog_of_images(images: ImageSet, problems: Problems) -> Catalog:
    """The catalog of images that have no labels, such as a test set. Their no-data is marked as ignored."""
    entries = _entries(images, images.ids, problems)
    for name, no_data in images.no_data(list(entries)):
        entries[name] = replace(entries[name], ignored=pack(rle.encode(no_data)))
    return _catalog(Catalog(list(entries.values())), images, problems)


def _catalog(catalog: Catalog, images: ImageSet, problems: Problems) -> Catalog:
    """A catalog, completed with what is known of its images."""
    return replace(
        catalog,
        notes=[*catalog.notes, *images.notes],
        kind=images.kind,
        reading=images.reading or Reading(),
        pixel_formats=images.pixel_formats,
        bad_images=[problem.image or "" for problem in problems.of(ProblemKind.IMAGE)],
    )


def build_catalog(
    images: ImageSet, labels: Labels, data: DataConfig, test_ids: Sequence[str], place: object, problems: Problems
) -> Catalog:
    """The catalog of a labelled data set.

    Args:
        test_ids: the images that the sample submission names. Any of them that has no labels is left out.
        place: what messages call the data set.
        problems: is told of each image that cannot be used.
    """
    without_labels = [name for name in images.ids if name not in labels.images and name not in labels.unreadable]
    test = set(test_ids).intersection(without_labels)
    unlisted = [name for name in without_labels if name not in test]
    policy = _policy_for_unlisted(labels, data)
    # A frame without labels is still a neighbour of those that have them.
    left_out = test if policy is Unlisted.EMPTY or data.frames > 1 else set(without_labels)
    whole = images.whole
    found = _entries(whole, [name for name in images.ids if name not in left_out], problems)
    found = {name: entry for name, entry in found.items() if name not in labels.unreadable}

    drawn = {name: labels.images[name] for name in found if name in labels.images}
    if policy is Unlisted.EMPTY:
        drawn |= {name: ImageLabels(data.mask_size or found[name].size) for name in unlisted if name in found}
    found, drawn = images.kind.divided(images, found, drawn, labels)
    with_no_data = []
    for name, no_data in images.no_data(list(drawn)):
        drawn[name] = _ignoring(drawn[name], no_data, labels.order)
        with_no_data.append(name)
    wholly_ignored = [name for name, each in drawn.items() if _is_wholly_ignored(each)]
    for name in wholly_ignored:
        del drawn[name]

    entries, groups = [], one_spelling(labels.groups.values())
    for name, entry in found.items():
        entry = replace(entry, group=groups[labels.groups[name]] if name in labels.groups else entry.group)
        if name in drawn:
            entries.append(_with_labels(entry, drawn[name], data.target))
        elif data.frames > 1:
            entries.append(replace(entry, label_size=data.mask_size or entry.size))

    notes = _notes_on_test_images([name for name in test_ids if name in test], images, data)
    if policy is Unlisted.MISSING:
        for name in unlisted:
            problems.add_unlisted(name, f"{whole.file(name) or name}: it has no {labels.unit}")
    elif unlisted and data.frames == 1:
        notes.append(_note_on_unlisted(unlisted, labels, policy, images.kind.name))
    notes += [
        *labels.notes,
        *_notes_on_ignored(with_no_data, wholly_ignored, images.kind.noun),
    ]
    if wholly_ignored and not drawn:
        raise CloudsegError(f"Every pixel of {place} is ignored or has no data. Check data.ignore, and the images.")

    target = target_of(entries, data.task, labels.classes) if labels.classes else Target()
    catalog = _catalog(
        Catalog(
            entries,
            target,
            labels.order,
            notes,
            legend=labels.legend,
            palette=labels.palette,
            categories=labels.categories,
        ),
        images,
        problems,
    )
    catalog = target.task.completed(catalog, place)
    problems.warn(*odd_labels(catalog))
    return catalog


def _entries(images: ImageSet, names: Sequence[str], problems: Problems) -> dict[str, Entry]:
    """The entries of some images, without labels. Those that have no header go to `problems`."""
    problems.warn(*images.warnings)
    entries = {}
    for name in names:
        try:
            entries[name] = images.entry(name)
        except BadImage as error:
            problems.add(ProblemKind.IMAGE, name, error)
    return entries


def _ignoring(labels: ImageLabels, pixels: np.ndarray, order: str) -> ImageLabels:
    """The labels with more pixels to ignore, which are given as booleans at the image's size."""
    fitted = METHODS["nearest"].shrink(pixels, labels.size)
    return replace(labels, ignored=united([labels.ignored or EMPTY_RLE, pack(rle.encode(fitted, order))]))


def _is_wholly_ignored(labels: ImageLabels) -> bool:
    return labels.ignored is not None and rle.area(unpack(labels.ignored)) == math.prod(labels.size)


def _notes_on_ignored(with_no_data: Sequence[str], wholly_ignored: Sequence[str], noun: str) -> list[str]:
    found = [
        (with_no_data, "NaN or no-data pixels, which count in neither the loss nor the score"),
        (wholly_ignored, "left out, since every pixel is ignored"),
    ]
    return [f"{counted(len(ids), noun)} ({some(ids, 3)}): {text}." for ids, text in found if ids]


def _policy_for_unlisted(labels: Labels, data: DataConfig) -> Unlisted:
    if data.unlisted != "auto":
        return Unlisted(data.unlisted)
    return Unlisted.SKIP if data.frames > 1 else labels.unlisted


def _with_labels(entry: Entry, labels: ImageLabels, target: Target) -> Entry:
    """The entry with its masks and objects, less any that are empty and less the ignored pixels."""
    ignored = labels.ignored if labels.ignored != EMPTY_RLE else None
    removed = unpack(ignored or EMPTY_RLE)

    def counted_part(packed: bytes) -> bytes:
        return pack(rle.without(unpack(packed), removed)) if ignored else packed

    masks = {label: united(parts) for label, parts in labels.objects.items() if parts and label not in labels.masks}
    masks = {label: counted_part(packed) for label, packed in (labels.masks | masks).items()}
    rles = {label: packed for label, packed in masks.items() if packed != EMPTY_RLE}
    objects = {
        label: [part for part in map(counted_part, parts) if part != EMPTY_RLE]
        for label, parts in labels.objects.items()
        if target.keeps_objects and parts and label in rles
    }
    return replace(entry, label_size=labels.size, rles=rles, objects=objects, ignored=ignored, labelled=True)


def _notes_on_test_images(test: Sequence[str], images: ImageSet, data: DataConfig) -> list[str]:
    if not test:
        return []
    text = f"{counted(len(test), 'image')} ({some(test, 3)}): left out, since the sample names them as test images."
    if not data.test_images:
        text += f" To predict them, add {shlex.quote(f'data.test_images={images.place}')}"
    return [(text)]


def _note_on_unlisted(unlisted: Sequence[str], labels: Labels, policy: Unlisted, noun: str) -> str:
    if policy is Unlisted.EMPTY:
        fate = "taken as empty (data.unlisted=skip leaves them out)"
    else:
        fate = "left out (data.unlisted=empty takes them as empty)"
    return f"{counted(len(unlisted), noun)} without a {labels.unit} ({some(unlisted, 3)}): {fate}."
