"""What to say when a search finds several candidates or none, and which files it passes over."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.questions import Offer, ask
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.problems import Problems
from cloudseg.data.files import locate, patterns
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.files.split_names import TRAIN, words_of
from cloudseg.data.finding.candidates import CandidateLabels, may_be_classes, united
from cloudseg.data.finding.glance import Glance, ends_of, glance_at
from cloudseg.data.finding.inventory import File, by_series
from cloudseg.data.finding.reading import classes_of, labels_of
from cloudseg.data.finding.search import Search
from cloudseg.data.formats.arrays import arrays_in, is_array_file
from cloudseg.data.formats.images import is_volume_file
from cloudseg.data.labels.annotations.unread import unread_kind
from cloudseg.data.labels.builder import build_catalog
from cloudseg.data.labels.formats import ANNOTATIONS
from cloudseg.data.labels.mask_files import FoundMasks
from cloudseg.data.labels.paired import PairedFiles
from cloudseg.data.labels.pairs import Pairs
from cloudseg.system.errors import CloudsegError, counted, result_or_error, some
from cloudseg.system.sampling import spread

_LOOKED_AT = 8
_NOT_WORTH_NAMING = (".cache", ".db", ".ini", ".pyc")


def ambiguity(options: Sequence[CandidateLabels], search: Search) -> CloudsegError:
    """The error that offers the settings for each candidate. A field of view comes last."""
    listed = sorted(options, key=lambda each: (_is_a_field_of_view(each), -len(each.images)))
    offers = [settings_for(each, options, search) for each in listed]
    views = [each for each in listed if _is_a_field_of_view(each)]
    masks = [each for each in listed if each.format is FoundMasks and not (each.image_mark or each in views)]
    if len(masks) > 1 and may_be_classes(masks) and not set(masks[0].images).isdisjoint(masks[1].images):
        pattern = _pattern(united(masks).labels, [], search)
        if patterns.is_pattern(search.root, pattern) and classes_of(united(masks)):
            offers.insert(min(len(offers) - len(views), 8), {"masks": pattern})
    cause = f"{search.root} can be read in {len(options)} ways."
    for each in views[:2]:
        cause += f" Masks such as {'/'.join(each.labels[0].parts)} are all much the same, as a field of view is."
    return ask(search.data, cause, *offers[:12])


def settings_for(candidate: CandidateLabels, rivals: Sequence[CandidateLabels], search: Search) -> Offer:
    """The settings that choose one candidate among others."""
    own = {file.path for file in candidate.labels}
    others = [file for each in rivals for file in each.labels if file.path not in own]
    offer = {}
    if others or not candidate.image_mark:
        key = "masks" if candidate.format is FoundMasks or search.data.masks else "labels"
        offer[key] = _pattern(candidate.labels, others, search)
    if candidate.image_mark:
        images = set(candidate.images)
        unwanted = [*(file for each in rivals for file in each.images if file not in images), *candidate.labels]
        offer["images"] = _pattern(candidate.images, unwanted, search)
    return offer


def each_series(key: str, files: Sequence[File], search: Search) -> list[Offer]:
    """For each large series of some training files, the setting that names just that one."""
    files = [file for file in files if (file.is_picture or is_volume_file(file.name)) and file.split in (None, TRAIN)]
    by_kind = defaultdict(list)
    for own in by_series(files).values():
        lasts = {words_of(file.stem)[-1:] for file in own}  # As `a_seg1` and `a_seg2` differ.
        for file in own:
            by_kind[file.series, 3 * len(lasts) <= len(own) and words_of(file.stem)[-1:]].append(file)
    series = sorted(by_kind.values(), key=len, reverse=True)[:6]
    return [{key: _pattern(own, list(set(search.files) - set(own)), search)} for own in series]


def _guesses(search: Search) -> list[Offer]:
    """Settings to try where nothing was found: the folder above, and each series of files as the masks."""
    offers = [] if search.labels_key else each_series("masks", search.files, search)
    offers = offers if len(offers) > 1 else []
    above = DataConfig(root=str(search.root.absolute().parent))
    if not search.labels_key and (locate.find(above, "labels") or locate.find(above, "masks")):
        offers.insert(0, {"root": above.root})
    return offers


def _pattern(wanted: Sequence[File], unwanted: Sequence[File], search: Search) -> str:
    """The simplest pattern that has all the wanted files, and no image or other unwanted file."""
    own = set(wanted)
    avoided = [*unwanted, *(photo for photo in search.photos if photo not in own)]
    tried = patterns.patterns_for([file.parts for file in wanted])
    for pattern in tried:
        places = set(patterns.matches(search.root, pattern)) or {search.root / pattern}
        if not any(patterns.is_within(file.path, places) for file in avoided):
            return pattern
    return tried[-1]


def holdings(candidate: CandidateLabels, search: Search) -> str:
    """What a candidate holds, from a few of its files."""
    labels = labels_of(candidate, search)
    total = len(labels.pairs.images)
    start = f"{candidate.format.title} for {len(candidate.images):,} of {counted(total, 'image')}"
    if candidate.image_mark:
        start += f" such as {'/'.join(candidate.images[0].parts)}"
    if candidate.format is not FoundMasks:
        try:
            catalog = sample_of(labels)
        except CloudsegError as error:
            return f"{start}: {error}"
        return f"{start}: {some(catalog.classes)}, over {catalog.shares.sum():.0%} of the pixels"
    seen = _glances(candidate)
    if not seen:
        return f"{start}, which cannot be read"
    levels = max(each.levels for each in seen)
    values = f"up to {levels} values" if levels > 2 else counted(levels, "value")
    held = f"{start}: {values}, over {np.mean([each.drawn for each in seen]):.0%} of the pixels"
    return f"{held}. They are all much the same, as a field of view is" if _is_a_field_of_view(candidate) else held


def sample_of(labels: PairedFiles) -> Catalog:
    """The catalog of a few of the labelled images."""
    pairs = labels.pairs
    few = Pairs({name: pairs.images[name] for name in spread(list(pairs.files), _LOOKED_AT)})
    few.files = {name: pairs.files[name] for name in few.images}
    some_labels = labels.with_pairs(few)
    images = some_labels.open_images(FileHashes(None), None)
    problems = Problems()
    return build_catalog(images, some_labels.read(images, problems), labels.data, (), labels.place, problems)


def _glances(candidate: CandidateLabels) -> list[Glance]:
    return [each for label in spread(candidate.labels, _LOOKED_AT) if (each := glance_at(label.path))]


def _is_a_field_of_view(candidate: CandidateLabels) -> bool:
    maps = [each.drawn for each in _glances(candidate)] if candidate.format is FoundMasks else []
    return len(maps) > 1 and np.all(maps, axis=0).mean() > max(0.3, 0.8 * np.any(maps, axis=0).mean())


def nothing_found(search: Search) -> CloudsegError:
    """The error for a download in which no label has an image. It says what there is."""
    data, root = search.data, search.root
    key = search.labels_key
    where = f"data.{key}={getattr(data, key)}" if key else str(root)
    labels = {FoundMasks.title: search.masks} | {kind.title: files for kind, files in search.annotations.items()}
    labels = {title: files for title, files in labels.items() if files}
    unread = Counter[str]()
    for files in by_series(file for file in search.files if not file.is_picture).values():
        unread[unread_kind(files[0].name, ends_of(files[0].path)) or _fault_of(files[0])] += len(files)
    kinds = "; ".join(f"{kind} ({count:,})" for kind, count in unread.items() if kind)
    found = f" It has files that cloudseg does not read: {kinds}." if kinds else ""
    if not search.photos:
        holds = some(_summary(search.files)) or "nothing"
        are_scans = any(is_volume_file(file.name) for file in search.files)
        lacking = "images" if labels else "labels" if are_scans else "labels and no images"
        cause = f"Found no {lacking} in {root}, which holds: {holds}.{found}"
        cure = "Name the download's folder with data.root=FOLDER, or that of its images with data.images=PATH."
        return ask(data, cause, *_guesses(search), otherwise=cure)
    image = "/".join(search.photos[0].parts)
    if labels and data.format != "auto" and Search(replace(data, format="auto")).candidates:
        return CloudsegError(f"data.format is {data.format}, and {where} has only {some(labels)}. Remove that setting.")
    if labels:
        title, files = max(labels.items(), key=lambda each: len(each[1]))
        return CloudsegError(
            f"{where} has {title} such as {'/'.join(files[0].parts)}, but none is for an image here, such as {image}. "
            "Name the right images with data.images=PATH, or give each label its image's name."
        )
    formats = some(dict.fromkeys(kind.title for kind in ANNOTATIONS), 20)
    cause = f"Found no labels in {where}, for {counted(len(search.photos), 'image')} such as {image}.{found}"
    cure = (
        f"Name mask files with data.masks=PATH, and a table of RLE or annotation files ({formats}) with "
        "data.labels=PATH."
    )
    return ask(data, cause, *_guesses(search), otherwise=cure)


def _fault_of(file: File) -> str:
    fault = result_or_error(lambda: arrays_in(file.path)) if is_array_file(file.path) else ""
    return f"arrays, as {fault}" if isinstance(fault, CloudsegError) else ""


def passed_over(files: Sequence[File], used: Collection[Path]) -> list[str]:
    """A note on the files that are not read."""
    rest = [file for file in files if file.path not in used and file.suffix not in _NOT_WORTH_NAMING]
    return [f"Passed over: {some(_summary(rest), 12)}."] if rest else []


def _summary(files: Sequence[File]) -> list[str]:
    """A name for each of a folder's few files, and a count for many."""
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.series.rpartition("/")[0], file.suffix].append(file)
    names = []
    for own in sorted(by_folder.values(), key=len):
        if len(own) <= 4:
            names += ["/".join(file.parts) for file in own]
        else:
            names.append(f"{len(own):,} files such as {'/'.join(own[0].parts)}")
    return names
