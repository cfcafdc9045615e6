"""Building the catalog of any images and labels.

Whatever should be the same in every label format is decided here: what becomes of images without labels, whether
objects are kept, that ignored pixels have no class, and what the task asks of the masks.
"""

import math
import shlex
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.config.schema import DataConfig
from cloudseg.config.target import Target
from cloudseg.data.catalog import Catalog, Entry, target_of
from cloudseg.data.formats.reading import Reading
from cloudseg.data.images.base import BadImage, ImageSet
from cloudseg.data.labels.base import ImageLabels, Labels, Unlisted
from cloudseg.data.labels.plausibility import odd_labels
from cloudseg.data.packed import EMPTY_RLE, pack, united, unpack
from cloudseg.data.problems import Note, NoteKind, ProblemKind, Problems
from cloudseg.geometry import rle
from cloudseg.system.errors import counted, refuse, some


def catalog_of_images(images: ImageSet, problems: Problems) -> Catalog:
    """The catalog of images that have no labels, such as a test set."""
    problems.warn(*images.warnings)
    entries = [entry for name in images.ids if (entry := _entry(images, name, problems))]
    return Catalog(entries, notes=list(map(Note, images.notes)), reading=images.reading or Reading())


def build_catalog(
    images: ImageSet, labels: Labels, data: DataConfig, test_ids: Sequence[str], place: object, problems: Problems
) -> Catalog:
    """The catalog of a labelled data set.

    Args:
        test_ids: the images that the sample submission names. Any of them that has no labels is left out.
        place: what messages call the data set.
        problems: is told of each image that cannot be used.
    """
    problems.warn(*images.warnings)
    without_labels = [name for name in images.ids if name not in labels.images and name not in labels.unreadable]
    test = set(test_ids).intersection(without_labels)
    unlisted = [name for name in without_labels if name not in test]
    policy = _policy_for_unlisted(labels, data)
    # A frame without labels is still a neighbour of those that have them.
    keeps_unlisted = policy is Unlisted.EMPTY or data.frames > 1
    left_out = test if keeps_unlisted else set(without_labels)

    entries = []
    for name in images.ids:
        entry = None if name in left_out else _entry(images, name, problems)
        if entry and name not in labels.unreadable:
            entry = replace(entry, group=labels.groups.get(name))
            if name in labels.images:
                entries.append(_with_labels(entry, labels.images[name], data.target))
            else:
                entries.append(
                    replace(entry, label_size=data.mask_size or entry.size, labelled=policy is Unlisted.EMPTY)
                )

    notes = _notes_on_test_images([name for name in test_ids if name in test], images, data)
    if policy is Unlisted.MISSING:
        for name in unlisted:
            fault = f"it has no {labels.unit} (data.unlisted=empty or skip allows that)"
            problems.add(ProblemKind.IMAGE, name, f"{images.file(name) or name}: {fault}")
    elif unlisted and data.frames == 1:
        notes.append(_note_on_unlisted(unlisted, labels, policy))
    notes += [*labels.notes, *map(Note, images.notes)]

    target = target_of(entries, data.task, labels.classes) if labels.classes else Target()
    catalog = Catalog(entries, target, labels.order, notes, reading=images.reading or Reading())
    if target.exclusive:
        catalog = _with_one_class_a_pixel(catalog, place)
    problems.warn(*odd_labels(catalog))
    return catalog


def _entry(images: ImageSet, name: str, problems: Problems) -> Entry | None:
    try:
        size, digest = images.header(name)
    except BadImage as error:
        problems.add(ProblemKind.IMAGE, name, error)
        return None
    return Entry(name, size, digest, size)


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


def _notes_on_test_images(test: Sequence[str], images: ImageSet, data: DataConfig) -> list[Note]:
    if not test:
        return []
    text = f"{counted(len(test), 'image')} ({some(test, 3)}): left out, since the sample names them as test images."
    if not data.test_images:
        text += f" To predict them, add {shlex.quote(f'data.test_images={images.place}')}"
    return [Note(text, NoteKind.TEST_IMAGES)]


def _note_on_unlisted(unlisted: Sequence[str], labels: Labels, policy: Unlisted) -> Note:
    if policy is Unlisted.EMPTY:
        fate = "taken as empty (data.unlisted=skip leaves them out)"
    else:
        fate = "left out (data.unlisted=empty takes them as empty)"
    return Note(f"{counted(len(unlisted), 'image')} without a {labels.unit} ({some(unlisted, 3)}): {fate}.")


def _with_one_class_a_pixel(catalog: Catalog, place: object) -> Catalog:
    """Pixels that have no class get the class `background`. Classes that overlap are refused."""
    problems = []
    rests = []
    for entry in catalog.entries:
        masks = [unpack(packed) for packed in filter(None, [*entry.rles.values(), entry.ignored])]
        covered = rle.union(masks)
        if rle.area(covered) < sum(map(rle.area, masks)):
            problems.append(f"{entry.id}: its classes overlap")
        rests.append(pack(rle.without(np.array([0, math.prod(entry.label_size)]), covered)))
    refuse(problems, place, "task=multiclass gives a pixel one class. For classes that overlap, use task=multilabel.")
    if not any(entry.labelled and len(unpack(rest)) for entry, rest in zip(catalog.entries, rests)):
        return catalog
    classes = catalog.classes if BACKGROUND in catalog.classes else [BACKGROUND, *catalog.classes]
    shift = len(classes) - len(catalog.classes)
    ground = classes.index(BACKGROUND)

    def filled(entry: Entry, rest: bytes) -> Entry:
        rles = {label + shift: packed for label, packed in entry.rles.items()}
        if len(edges := rle.union([unpack(each) for each in filter(None, [rest, rles.get(ground)])])):
            rles[ground] = pack(edges)
        return replace(entry, rles=rles, objects={label + shift: each for label, each in entry.objects.items()})

    return replace(
        catalog, target=catalog.target.with_classes(classes), entries=list(map(filled, catalog.entries, rests))
    )
