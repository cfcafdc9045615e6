"""The Search: which of a download's files are images and which are labels, and what candidates they make."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.files import locate
from cloudseg.data.files.nnunet import channel_count, is_a_further_channel
from cloudseg.data.files.patterns import is_within
from cloudseg.data.files.split_names import split_of_name
from cloudseg.data.finding.candidates import CandidateLabels, candidates_of, merged, united
from cloudseg.data.finding.glance import are_masks, ends_of, fullest
from cloudseg.data.finding.inventory import File, by_series, common_folders, files_at
from cloudseg.data.finding.links import ImageIndex, Link, what_varies
from cloudseg.data.finding.roles import LABEL, OUTPUT, is_named_as_a_label, says
from cloudseg.data.formats.arrays import holds_a_mask_too, is_array_file
from cloudseg.data.formats.images import DICOM_SUFFIXES, grid_of
from cloudseg.data.labels.annotations.base import AnnotationFiles
from cloudseg.data.labels.annotations.documents import expecting
from cloudseg.data.labels.annotations.geojson import GeoJson
from cloudseg.data.labels.formats import ANNOTATIONS
from cloudseg.data.labels.mask_files import FoundMasks
from cloudseg.data.labels.object_arrays import ObjectArrays
from cloudseg.data.labels.paired import PairedFiles
from cloudseg.system.errors import CloudsegError
from cloudseg.system.extras import MissingPackage
from cloudseg.system.threads import parallel_map

_FEW = 20
_SEARCHED_BY = attrgetter(
    *("root", "images", "masks", "labels", "empty_images", "places", "pattern", "format", "label_size"),
    "mask_array",
    *("group_column", "id_column", "class_column", "rle_column", "columns"),
)
"""The keys of `data` that decide what a search finds."""


@dataclass(frozen=True)
class Search:
    """A search of `data.root`. Where `data.images`, `data.masks` or `data.labels` is set, only those files count."""

    data: DataConfig

    def serves(self, data: DataConfig) -> bool:
        return bool(_SEARCHED_BY(data) == _SEARCHED_BY(self.data))

    def under(self, data: DataConfig) -> "Search":
        """This search and all that it has found so far, under other settings which it `serves`."""
        search = copy.copy(self)
        vars(search)["data"] = data
        return search

    @cached_property
    def root(self) -> Path:
        return locate.root_of(self.data)

    @cached_property
    def labels_key(self) -> str | None:
        """The key that says where the labels are. A table in `data.labels` may be there just for its groups."""
        if self.data.masks:
            return "masks"
        return "labels" if self.data.labels and not (self.data.group_column and locate.table_of(self.data)) else None

    def _places(self, key: str | None) -> set[Path]:
        """What a key names, or else where a preset says that those files are."""
        if key and getattr(self.data, key):
            return {
                each.parent if each.suffix.lower() in (".yaml", ".yml") else each
                for each in locate.typed_places(self.data, key)
            }
        return set(filter(None, [locate.find(self.data, key)])) if key and key in self.data.places else set()

    @cached_property
    def _label_places(self) -> set[Path]:
        return (
            self._places(self.labels_key)
            or self._places("masks")
            or self._places("labels") - {locate.table_of(self.data)}
        )

    @cached_property
    def image_places(self) -> set[Path]:
        return self._places("images")

    @cached_property
    def files(self) -> list[File]:
        named = [*self._label_places, *self.image_places, *self._places("empty_images")]
        is_all_named = self._label_places and self.image_places
        whole = [self.root] if self.data.root and self.root.is_dir() and not is_all_named else []
        return files_at(self.root, [*whole, *sorted(named)])

    def _within(self, places: set[Path], files: Sequence[File]) -> list[File]:
        folders = {folder: is_within(folder, places) for folder in {file.path.parent for file in files}}
        return [file for file in files if file.path in places or folders[file.path.parent]]

    def has_pictures_in(self, folder: Path) -> bool:
        return any(file.is_picture for file in self._within({folder}, self.files))

    @cached_property
    def empty_images(self) -> list[File]:
        return self._within(self._places("empty_images"), [file for file in self.files if file.is_picture])

    @cached_property
    def _possible_labels(self) -> list[File]:
        return self._within(self._label_places, self.files) if self._label_places else self.files

    @cached_property
    def _possible_images(self) -> list[File]:
        pattern = self.data.pattern
        pictures = [file for file in self.files if file.is_picture and (not pattern or file.path.match(pattern))]
        taken = {*self.empty_images, *self.annotations.get(ObjectArrays, ())}
        pictures = self._within(self.image_places, pictures) if self.image_places else pictures
        return [
            file
            for file in pictures
            if file not in taken and not (is_a_further_channel(file.path) and channel_count(file.path))
        ]

    @cached_property
    def masks(self) -> list[File]:
        return _unless_outnumbered(self._mask_like)

    @cached_property
    def _mask_like(self) -> list[File]:
        """The pictures that look like masks. Where the pixels do not tell them from the rest, the names decide."""
        objects = set(self.annotations.get(ObjectArrays, ()))
        pictures = [file for file in self._possible_labels if file.is_picture and file not in objects]
        images = set(self._possible_images)
        if (
            self._label_places
            and not images <= set(pictures)
            and (self.image_places or self._is_all_one_kind(pictures))
        ):
            return pictures
        series = list(by_series(pictures).values())
        looks = list(parallel_map(lambda files: are_masks([file.path for file in files]), series))
        many = [file for files in series if len(files) > 2 for file in files]
        shared = len(common_folders(many or pictures))  # A folder that holds them all tells none apart.
        named = [is_named_as_a_label(files[0].folders[shared:], files[0].stem) for files in series]
        with_photos = {file.folders for files, look in zip(series, looks) if look is False for file in files}
        suffixes = {
            look: {files[0].suffix for files, own in zip(series, looks) if own is look} for look in (True, False)
        }
        of_masks = suffixes[True] - suffixes[False]  # A folder of faultless samples has only blank masks.
        masks = [
            file
            for files, look, name in zip(series, looks, named)
            if (look if look is not None else name is not False or files[0].suffix in of_masks)
            and (name is not False or files[0].folders in with_photos)
            for file in files
        ]
        if masks and not images <= set(masks):
            return masks
        return [file for files, name in zip(series, named) if name for file in files]

    def _is_all_one_kind(self, pictures: Sequence[File]) -> bool:
        """Whether typed masks are all masks, and do not have their images beside them."""
        return len({are_masks([file.path for file in files]) is False for files in by_series(pictures).values()}) < 2

    @cached_property
    def photos(self) -> list[File]:
        """The pictures that may be images. DICOM files beside other images are those images' originals."""
        masks = set(self._mask_like)
        series = by_series(file for file in self._possible_images if file not in masks).values()
        if self._label_places and not self.image_places:  # Then the masks that were not chosen are still among them.
            series = [files for files in series if not _are_named_masks(files)] or series  # type: ignore[assignment]
        photos = _unless_outnumbered([file for files in series for file in files])
        with_others = {file.folders for file in photos if file.suffix not in DICOM_SUFFIXES}
        return [file for file in photos if file.suffix not in DICOM_SUFFIXES or file.folders not in with_others]

    @cached_property
    def annotations(self) -> dict[type[AnnotationFiles], list[File]]:
        """The annotation files of each format. A large series is judged by a few of its files."""
        found: dict[type[AnnotationFiles], list[File]] = defaultdict(list)
        for series in by_series(
            file for file in self._possible_labels if not file.is_picture or file.suffix == ".npy"
        ).values():
            for files in [series] if len(series) > _FEW else [[file] for file in series]:
                if kind := format_of(files):
                    found[kind] += files
        for kind, files in found.items():  # An empty or damaged file shows no format, and goes with its neighbours.
            places = {(file.folders, file.suffix) for file in files}
            known = {file for each in found.values() for file in each}
            beside = (
                file for file in self._possible_labels if (file.folders, file.suffix) in places and file not in known
            )
            found[kind] += list(beside) if _is_for_one_image(kind) else []
        return found

    @cached_property
    def candidates(self) -> list[CandidateLabels]:
        index = ImageIndex(self.photos)
        found = list[CandidateLabels]()
        formats: dict[type[PairedFiles], list[File]] = {FoundMasks: self.masks, **self.annotations}  # type: ignore[dict-item]
        for kind, files in formats.items():
            if files and self.data.format in ("auto", kind.name):
                found += candidates_of(kind, list(self._links(kind, files, index)))
        labels = [label for each in found for label, _ in each.pairs]
        is_inside = not labels or (self.data.mask_array and not any(is_array_file(each.path) for each in labels))
        if self.data.format in ("auto", FoundMasks.name) and is_inside:
            both = [file for file in self._possible_images if is_array_file(file.path) and holds_a_mask_too(file.path)]
            found = list(candidates_of(FoundMasks, [Link(file, [file]) for file in both])) or found
        return [each for each in found if each.pairs]

    def _links(self, kind: type[PairedFiles], files: list[File], index: ImageIndex) -> Iterator[Link]:
        if issubclass(kind, AnnotationFiles) and not _is_for_one_image(kind):
            for file in files:
                label = replace(file, split=split_of_name(file.stem) or file.split)
                yield from (index.link_by_name(label, name) for name in self._image_names(kind, file))
            return
        links = [index.link(*each) for each in what_varies(files).items()]
        if kind is GeoJson and len(files) <= _FEW and not any(link.images for link in links):
            links = list(self._maps_over_all(files))
        yield from links

    def _image_names(self, kind: type[AnnotationFiles], file: File) -> list[str]:
        try:
            return expecting(kind(file.path, self.data).image_names) or []
        except MissingPackage:
            raise
        except CloudsegError as error:
            raise CloudsegError(f"{file.path}: {error}. Mend it, or export it again.") from None

    def _maps_over_all(self, files: list[File]) -> Iterator[Link]:
        """A map whose name is no image's covers every georeferenced image of its split."""
        tiles = [tile for series in by_series(self.photos).values() if grid_of(series[0].path) for tile in series]
        for file in files:
            label = replace(file, split=split_of_name(file.stem) or file.split)
            fitting = (tile for tile in tiles if tile.split == label.split or not (tile.split and label.split))
            yield from (Link(label, [tile], "") for tile in fitting)

    def options(self, splits: Sequence[str | None]) -> list[CandidateLabels]:
        """The likely candidates for some splits. None stands for files that lie in no split."""
        within = (each.where(link.split in splits for link in each.links) for each in self.candidates)
        options = [each for each in within if each.pairs]
        options = [each for each in options if each.fits or self.data.label_size] or options
        if not self.labels_key:
            options = _unless(options, lambda each: says(OUTPUT, each.marks[0]))
        options = _unless(options, lambda each: says(OUTPUT, each.image_mark) or says(LABEL, each.image_mark))
        is_a_pattern = self.labels_key and locate.is_pattern(self.data, self.labels_key)
        if is_a_pattern and len({(each.format, each.image_mark) for each in options}) == 1:
            return [united(options)]  # It was meant to match them all.
        options = merged(options)
        most = max((len(each.images) for each in options), default=0)
        return [each for each in options if len(each.images) > min(2, most / 10) or len(each.images) == most]


def _unless(options: list[CandidateLabels], is_unlikely: Callable[[CandidateLabels], bool]) -> list[CandidateLabels]:
    return [each for each in options if not is_unlikely(each)] or options


def _unless_outnumbered(files: list[File]) -> list[File]:
    """Files of arrays often lie beside pictures as depths, copies or features. They count if they are most of all."""
    pictures = [file for file in files if not is_array_file(file.path)]
    return pictures if 4 * len(pictures) > len(files) else files


def _are_named_masks(files: Sequence[File]) -> bool:
    is_named = is_named_as_a_label(files[0].folders, files[0].stem)
    return is_named is not False and bool(are_masks([file.path for file in files]))


def format_of(files: Sequence[File]) -> type[AnnotationFiles] | None:
    """The annotation format of a series, if it has one."""
    kinds = [kind for kind in ANNOTATIONS if files[0].suffix in kind.suffixes]
    texts = [ends_of(path) for path in fullest([file.path for file in files], 3)] if kinds else []
    kind = next((kind for kind in kinds if any(map(kind.recognises, texts))), None)
    return None if kind is ObjectArrays and are_masks([file.path for file in files]) is False else kind


def _is_for_one_image(kind: type[AnnotationFiles]) -> bool:
    return kind.image_names is AnnotationFiles.image_names
