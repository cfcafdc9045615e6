"""The files of a download that training does not read: its test images, other labels, and strays."""

from collections.abc import Iterator
from pathlib import Path

from cloudseg.config.data_schema import NO_TEST, DataConfig
from cloudseg.config.questions import advice_for, ask
from cloudseg.data.cases.problems import Problems
from cloudseg.data.files import locate
from cloudseg.data.files.nnunet import channel_count, is_a_further_channel
from cloudseg.data.files.patterns import is_within
from cloudseg.data.files.split_names import TEST, TRAIN, VAL, words_of
from cloudseg.data.finding.inventory import by_series, common_folders
from cloudseg.data.finding.messages import holdings, passed_over, settings_for
from cloudseg.data.finding.roles import OUTPUT, says
from cloudseg.data.finding.search import Search
from cloudseg.data.finding.split_lists import split_files, split_listed_by, unfollowed_lists
from cloudseg.data.finding.splits import Splits, ids_of
from cloudseg.data.formats.maps import SIDECARS
from cloudseg.data.formats.tables import read_text
from cloudseg.data.labels.base import LabelFormat
from cloudseg.data.labels.mask_folders import MaskFolders
from cloudseg.data.labels.paired import PairedFiles
from cloudseg.system.errors import CloudsegError, counted, some


def without_masks(place: Path, paths: dict[str, Path]) -> dict[str, Path]:
    """The pictures of a test folder, less any that are the masks of others."""
    if not place.is_dir():
        return paths
    search = Search(DataConfig(root=str(place), format="masks"))
    if len(by_series(file for file in search.files if file.is_picture)) < 2:
        return paths
    masks = {label.path for each in search.candidates if each.fits for label, image in each.pairs if label is not image}
    return {name: path for name, path in paths.items() if path not in masks}


def images_of_the_test_split(splits: Splits) -> dict[str, Path]:
    """The images that are held back from the training folder, or else those that a search finds in a test split."""
    found = splits.found
    if not isinstance(found, PairedFiles) or splits.data.test == NO_TEST:
        return {}
    images = found.pairs.images
    if 0 < len(names := splits.members(TEST, list(images))) < len(images):
        return {name: images[name] for name in names}
    if not found.is_found:
        return {}
    if isinstance(labelled := splits.apart(TEST), PairedFiles):
        return labelled.pairs.images
    training = set(images.values())
    photos = [each for each in splits.open_search.photos if each.split == TEST and each.path not in training]
    photos = [each for each in photos if not says(OUTPUT, words_of("/".join(each.parts)))]
    depth = len(common_folders(photos))
    return {"/".join(each.parts[depth:]): each.path for each in photos}


def notes_on_splits(splits: Splits) -> Iterator[str]:
    """What becomes of the test images among the training labels."""
    data = splits.data
    if not data.split and (held := splits.left_out(ids_of(splits.pooled))):
        hint = "" if data.test else f" data.test={TEST} scores them at the end, and data.test={NO_TEST} trains on them."
        yield f"Never trained on, as test images: {counted(len(held), 'image')} ({some(held, 3)}).{hint}"


def report_the_rest(splits: Splits, problems: Problems) -> list[str]:
    """Notes on the files that are not read. Other labels for the same images get a warning, unless some were named."""
    data, search = splits.data, splits.open_search
    if not (data.root and isinstance(splits.found, PairedFiles)) or data.split:
        return []
    try:
        options = {split: search.options([split]) for split in (VAL, TEST)}
        rivals = search.options([None, TRAIN])
    except CloudsegError:  # A damaged file that is not read is no fault.
        options, rivals = {}, []
    used = set(_all_files(splits.pooled))
    known = {*used, *filter(None, (locate.find(data, part) for part in ("labels", "sample", "folds_file")))}
    notes = []
    for split, candidates in options.items():
        if candidates and known.isdisjoint(image.path for image in candidates[0].images):
            key = "test" if split == TEST else "validation"
            count = counted(len(candidates[0].images), "labelled image")
            hint = "" if getattr(data, key) else f" data.{key}={split} has it scored."
            notes.append(f"The {key} split ({count}) is not trained on.{hint}")
            known.update(file.path for file in search.files if file.split == split)
    others = [each for each in rivals if known.isdisjoint(label.path for label in each.labels)]
    others = [each for each in others if any(image.path in used for image in each.images)]
    if others and isinstance(splits.found, MaskFolders) and not data.masks:
        described = (
            f"{' '.join(map(str, advice_for(settings_for(each, rivals, search))))} ({holdings(each, search)})"
            for each in others[:3]
        )
        problems.warn(
            f"The masks in {splits.found.path} are read, and there are other labels too: {'; '.join(described)}."
        )
    tests = set(locate.typed_places(data, "test_images"))
    rest = [
        file for file in search.files if not (file.is_picture and (file.split == TEST or is_within(file.path, tests)))
    ]
    rest = [file for file in rest if file.path not in known and not file.name.lower().endswith(SIDECARS)]
    known.update(file.path for file in rest if splits.has_lists and split_listed_by(file.path))
    known.update(file.path for file in rest if is_a_further_channel(file.path) and channel_count(file.path))
    return [*notes, *passed_over(rest, known)]


def check_splits_are_followed(splits: Splits) -> None:
    """Refuse to train on all the images if a file seems to say that some are for testing, and cannot be followed."""
    data, root = splits.data, splits.search.root
    if not (data.root and root.is_dir()) or data.test or data.folds_file or "images" in data.typed or splits.has_lists:
        return
    files = [
        each
        for each in split_files(root)
        if each.suffix.lower() == ".mat" or "test" in f"{each.stem} {read_text(each)}".casefold()
    ]
    if not locate.find(data, "test_images"):
        files += unfollowed_lists(root, splits.found.listed_files)
    if files and not (splits.members(TEST, ids_of(splits.pooled)) or splits.apart(TEST)):
        cause = (
            f"{files[0]} may name test images, and cloudseg cannot follow it. List the training images in train.txt "
            "and the test images in test.txt, or train on them all."
        )
        raise ask(data, cause, {"test": NO_TEST})


def _all_files(labels: LabelFormat) -> list[Path]:
    return [*labels.files, *(labels.pairs.images.values() if isinstance(labels, PairedFiles) else ())]
