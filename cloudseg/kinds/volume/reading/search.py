"""Searching a download for label volumes. TIFF, DICOM and array files may hold flat images instead."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path

from cloudseg.config.questions import ask
from cloudseg.data.files import locate
from cloudseg.data.files.patterns import is_within
from cloudseg.data.files.split_names import words_of
from cloudseg.data.finding.inventory import File
from cloudseg.data.finding.messages import each_series
from cloudseg.data.finding.roles import LABEL, says
from cloudseg.data.finding.search import Search
from cloudseg.data.formats.arrays import holds_a_mask_too, is_array_file
from cloudseg.data.formats.images import is_volume_file
from cloudseg.data.labels.base import LabelFormat
from cloudseg.data.labels.mask_files import MaskFiles
from cloudseg.data.labels.object_arrays import ObjectArrays
from cloudseg.kinds.volume.formats.scan import TIFF_SUFFIXES, depth_of, suffix_of
from cloudseg.kinds.volume.reading.label_volumes import LabelVolumes
from cloudseg.kinds.volume.reading.pairing import as_volumes
from cloudseg.kinds.volume.reading.unlabelled import volumes_by_form
from cloudseg.system.errors import CloudsegError, result_or_error
from cloudseg.system.sampling import spread

_LOOKED_AT = 8


def label_volumes_in(search: Search) -> LabelVolumes | None:
    """The labels in a download, if they are volumes."""
    data = search.data
    labels, rest = _labels_and_the_rest(search)
    may_be_images = bool(labels) and not is_volume_file(labels[0].name)
    if not labels or (may_be_images and not any(depth_of(file.path, True) > 1 for file in spread(labels, _LOOKED_AT))):
        return None
    rest = [file for file in rest if not data.pattern or file.path.match(data.pattern)]
    rest = [file for file in rest if not search.image_places or is_within(file.path, search.image_places)]
    images = next(filter(None, volumes_by_form(rest)), [])
    if not search.image_places:
        images = [each for each in images if not each.is_named_as_a_label] or images
        images = [each for each in images if not each.is_named_as_an_output] or images
    try:
        found = LabelVolumes(search, images, as_volumes(labels))
    except CloudsegError as error:
        if may_be_images and not data.volumes:  # They may well be images, which have their own messages.
            return None
        plain_files = [file for file in rest if not any(says(LABEL, words_of(part)) for part in file.parts)]
        raise ask(data, str(error), *each_series("images", plain_files, search)) from None
    if may_be_images and not (found.cases and (data.volumes or _pages_are_slices(found))):
        return None
    if not found.cases:
        such = f", such as {images[0]}" if images else ""
        cause = (
            f"{search.root} has label volumes such as {labels[0].path}, but none is the one label of an image "
            f"here{such}."
        )
        cure = "Give each label its image's name, or choose among them with data.masks=PATTERN and data.images=PATTERN."
        raise ask(data, cause, *each_series("masks", labels, search), otherwise=cure)
    return found


def _labels_and_the_rest(search: Search) -> tuple[list[File], list[File]]:
    """A file that has both an image and its label is among both."""
    data = search.data
    named = set(locate.typed_places(data, search.labels_key)) if search.labels_key else set()
    whole = [file for file in search.files if is_volume_file(file.name) or (file.is_picture and suffix_of(file.name))]
    chosen = [
        file
        for file, each in zip(whole, as_volumes(whole))
        if (is_within(file.path, named) if named else each.is_named_as_a_label)
    ]
    taken = set(chosen)
    rest = [file for file in search.files if file not in taken]
    any_image = any(file.is_picture or is_volume_file(file.name) for file in rest)
    is_inside = not (chosen and any_image) or (data.mask_array and not any(is_array_file(file.path) for file in chosen))
    if is_inside and (both := [file for file in whole if is_array_file(file.path) and holds_a_mask_too(file.path)]):
        return both, search.files
    return [file for file in chosen if is_volume_file(file.name)] or chosen, rest


def _pages_are_slices(found: LabelVolumes) -> bool:
    stacks = import_module("cloudseg.kinds.volume.formats.tiff_stacks")
    images = []
    for case in found.cases[:_LOOKED_AT]:
        part = next(iter(case.images.values())).part
        assert case.label
        if isinstance(part, dict):
            return len(part) == depth_of(case.label, True)
        if not isinstance(part, Path) or is_volume_file(part.name):
            return True
        if {part.suffix.lower(), case.label.suffix.lower()} - {*TIFF_SUFFIXES}:
            return depth_of(part) == depth_of(case.label, True)
        with suppress(CloudsegError):  # It is reported when it is read.
            images.append((stacks.pages_of(part), stacks.pages_of(case.label)))
    # A label with another count of pages is a fault if most agree, and else its pages are classes.
    alike = [
        image
        for image, label in images
        if image.depth == label.depth and (image.bands == label.bands or not image.bands)
    ]
    if found.data.bands or 2 * len(alike) <= len(images):
        return False
    if not (are_slices := stacks.are_slices(alike, len(found.data.classes or ()))) and not found.data.classes:
        cause = (
            f"The images and masks in {found.path} have as many pages as each other. Those may be slices, or bands "
            "and classes."
        )
        raise ask(found.data, cause, {"volumes": True}, {"volumes": False})
    return bool(are_slices)


def may_be_volumes(search: Search, found: LabelFormat | CloudsegError | None) -> bool:
    """Slices that have been saved as images, with their labels, come before any volumes that they were cut from."""
    data = search.data
    if data.volumes is False or data.format not in ("auto", "masks") or search.root.is_file():
        return False
    if not isinstance(found, MaskFiles | ObjectArrays):
        return not isinstance(found, LabelFormat)
    files = result_or_error(lambda: found.files)
    return (
        bool(data.volumes)
        or not isinstance(files, list)
        or not files
        or any(depth_of(each, True) > 1 for each in files[:3])
    )
