"""Choosing the training labels: under the usual names if those give a whole data set, and else by a search."""

from collections.abc import Sequence
from contextlib import suppress

from cloudseg.config.questions import ask
from cloudseg.data.files import locate
from cloudseg.data.files.split_names import TEST, TRAIN, VAL
from cloudseg.data.finding.candidates import CandidateLabels, united
from cloudseg.data.finding.messages import ambiguity, sample_of, settings_for
from cloudseg.data.finding.reading import labels_of
from cloudseg.data.finding.search import Search
from cloudseg.data.labels import formats
from cloudseg.data.labels.annotations.base import BoxesAlone
from cloudseg.data.labels.base import LabelFormat
from cloudseg.data.labels.mask_files import FoundMasks
from cloudseg.data.labels.mask_folders import MaskFolders
from cloudseg.data.labels.paired import PairedFiles
from cloudseg.data.labels.path_table import check_masks_are_listed
from cloudseg.system.errors import CloudsegError, result_or_error


def training_labels(search: Search) -> LabelFormat | None:
    data = search.data
    allowed = (each for each in formats.FORMATS if data.format in ("auto", each.name))
    usual = next(filter(None, (each.detect(search.root, data) for each in allowed)), None)
    if isinstance(usual, MaskFolders) and usual.holds_arrays:  # Only a search tells masks from stacks of objects.
        usual = None
    if usual and (not isinstance(usual, MaskFolders) or usual.is_whole):
        return usual
    if data.format == "rle" or (_names_a_table(search) and not search.annotations):
        return usual
    if not (usual or search.labels_key) and (table := locate.table_of(data)):
        check_masks_are_listed(table)
    options = _training_options(search)
    if not options and usual and usual.path.is_dir() and not search.has_pictures_in(usual.path):
        return None
    if not options or (isinstance(usual, MaskFolders) and len(options) == 1 and _agree(usual, options[0])):
        return usual  # It says what is wrong.
    return only(options, search)


def _names_a_table(search: Search) -> bool:
    return search.labels_key == "labels" and bool(locate.table_of(search.data))


def _training_options(search: Search) -> list[CandidateLabels]:
    """Those for the training split. If only another split has labels, it has to have been named, or be all there is."""
    if options := search.options([None, TRAIN]):
        return options
    options = search.options([VAL]) or search.options([TEST])
    is_meant = search.labels_key or search.image_places or search.data.split
    if options and not is_meant and (training := next((each for each in search.photos if each.split == TRAIN), None)):
        cause = (
            f"In {search.root}, only the {options[0].links[0].split} split has labels that cloudseg reads, and "
            f"training images such as {'/'.join(training.parts)} have none. Name their labels with data.masks or "
            "data.labels, or train on that split, with any images that show nothing in data.empty_images."
        )
        raise ask(search.data, cause, settings_for(options[0], options, search))
    return options


def _agree(usual: MaskFolders, candidate: CandidateLabels) -> bool:
    """Whether the usual names lead to most of what the search has found."""
    with suppress(CloudsegError):
        pairs = usual.pairs
        known = {(file.path, pairs.images[name]) for name, files in pairs.files.items() for file in files}
        shared = sum((label.path, image.path) in known for label, image in candidate.pairs)
        folders = {image.path.parent for image in candidate.images}
        if usual.path == usual.image_folder and any(path.parent not in folders for path in pairs.images.values()):
            return False  # Not every picture below the root is an image.
        return not usual.is_spread and 2 * shared > len(candidate.pairs)
    return False


def only(options: Sequence[CandidateLabels], search: Search) -> PairedFiles:
    """The labels of the one candidate that is left once those for detection are set aside."""
    if len(options) > 1:
        options = [each for each in options if not _has_boxes_alone(each, search)] or options[:1]
    if len(options) > 1:
        raise ambiguity(options, search)
    return labels_of(options[0], search)


def _has_boxes_alone(candidate: CandidateLabels, search: Search) -> bool:
    if candidate.format is FoundMasks:
        return False
    return isinstance(result_or_error(lambda: sample_of(labels_of(candidate, search))), BoxesAlone)


def split_labels(split: str, like: LabelFormat, searches: Sequence[Search]) -> PairedFiles | None:
    """The labels of the val or the test split. Among several, those are taken that are laid out as `like` is."""
    files = set(like.files)
    for search in searches:
        if options := search.options([split]):
            ours = [each for each in search.candidates if any(label.path in files for label in each.labels)]
            marks = {mark for each in ours for mark in each.marks}
            options = [each for each in options if marks & set(each.marks)] or options
            options = [each for each in options if each.format.name == like.name] or options
            if len({(each.format, each.image_mark) for each in options}) == 1 and all(
                marks >= set(each.marks) for each in options
            ):
                options = [united(options)]  # The training labels are these too, each as a class.
            return only(options, search)
    return None
