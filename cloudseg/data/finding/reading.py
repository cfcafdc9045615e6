"""Turning a candidate into labels that can be read: its images get ids, and its files get their classes."""

from collections.abc import Sequence
from pathlib import Path

from cloudseg.data.cases.problems import Problem, ProblemKind
from cloudseg.data.files.listing import natural, with_ids
from cloudseg.data.files.split_names import TRAIN, shared_by_all, words_of
from cloudseg.data.finding.candidates import CandidateLabels, Mark
from cloudseg.data.finding.inventory import File, common_folders
from cloudseg.data.finding.links import Link
from cloudseg.data.finding.roles import LABEL, OUTPUT, is_role_word, says
from cloudseg.data.finding.search import Search
from cloudseg.data.labels.mask_files import FoundMasks
from cloudseg.data.labels.paired import PairedFiles
from cloudseg.data.labels.pairs import LabelFile, Pairs
from cloudseg.data.labels.strays import stray_images, stray_labels
from cloudseg.system.names import folded, one_spelling

_NOTES = {"classes.txt", "labels.txt", "readme.txt"}


def labels_of(candidate: CandidateLabels, search: Search) -> PairedFiles:
    data = search.data
    splits = {link.split for link in candidate.links}
    empty = [
        file for file in search.empty_images if file.split in splits | {None} and splits & {None, TRAIN, file.split}
    ]
    images = [*candidate.images, *_without_labels(candidate, search), *empty]
    base = common_folders(images)
    paths = {"/".join(file.parts[len(base) :]): file.path for file in images}
    pairs = Pairs(with_ids({name: paths[name] for name in sorted(paths, key=natural)}, data.id_pattern))
    ids = {path: name for name, path in pairs.images.items()}
    classes = classes_of(candidate) if candidate.format is FoundMasks else {}
    for link, mark in zip(candidate.links, candidate.marks):
        if link.images:
            file = LabelFile(link.label.path, classes.get(mark), link.name)
            pairs.files.setdefault(ids[link.images[0].path], []).append(file)
        else:
            missing = f"the image {link.name} is missing" if link.name else "the image is missing"
            pairs.orphans.append(
                Problem(ProblemKind.IMAGE, link.name or link.label.name, f"{link.label.path}: {missing}")
            )
    pairs.files |= {ids[file.path]: [] for file in empty}
    pairs.files = {name: pairs.files[name] for name in pairs.images if name in pairs.files}
    if candidate.links[0].name is None:
        pairs = pairs.without(
            stray_labels(pairs) | {each.image or "" for each in pairs.orphans if folded(each.image or "") in _NOTES}
        )
    if candidate.format is FoundMasks and data.unlisted == "auto":
        pairs = pairs.without(stray_images(pairs))
    label, image = candidate.pairs[0]
    if splits & {None, TRAIN}:
        pairs.notes.append(f"Paired from the files, as {'/'.join(image.parts)} is with {'/'.join(label.parts)}.")
    place = candidate.labels[0].path if len(candidate.labels) == 1 else _folder(candidate.labels)
    return candidate.format(place, data, pairs, _folder(images))


def _folder(files: Sequence[File]) -> Path:
    return files[0].path.parents[len(files[0].folders) - len(common_folders(files))]


def _without_labels(candidate: CandidateLabels, search: Search) -> list[File]:
    """The images that belong with the candidate's and have no label, here or in another split."""
    linked = {image for each in search.candidates if set(each.marks) & set(candidate.marks) for image in each.images}
    series = {image.series for image in candidate.images}
    places = {(image.folders, image.suffix) for image in candidate.images}
    splits = {image.split for image in candidate.images}
    is_for_training = bool({link.split for link in candidate.links} & {None, TRAIN})

    def belongs(photo: File) -> bool:
        if photo.series in series or (search.image_places and not candidate.image_mark):
            return True
        words = words_of(photo.stem)
        return (photo.folders, photo.suffix) in places and not (
            candidate.image_mark or says(OUTPUT, words) or says(LABEL, words)
        )

    own = set(candidate.images)
    unlinked = (photo for photo in search.photos if photo not in linked and photo not in own)
    return [
        photo for photo in unlinked if photo.split in splits and (photo.split or is_for_training) and belongs(photo)
    ]


def classes_of(candidate: CandidateLabels) -> dict[Mark, str]:
    """The class of each mark, if the masks of each class have a folder or a word of their own."""
    examples = {mark: link for link, mark in zip(candidate.links, candidate.marks) if link.images}
    words = {mark: {word for word in mark if word.isalpha() and not is_role_word(word)} for mark in examples}
    shared = shared_by_all(words.values())
    depth = len(common_folders(candidate.labels))

    def name_of(mark: Mark, link: Link) -> str:
        own = words[mark] - shared
        folder = next((each for each in link.label.folders[depth:] if own & set(words_of(each))), None)
        return folder or "_".join(word for word in words_of(link.label.stem) if word in own)

    names = {mark: name_of(mark, link) for mark, link in examples.items()}
    names = {mark: one_spelling(names.values())[name] for mark, name in names.items()}
    return names if all(names.values()) and len(set(names.values())) > 1 else {}
