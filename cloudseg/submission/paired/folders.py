"""Two folders of mask files: the predicted ones, as `predict` writes them, and the true ones."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import BACKGROUND, OTHER
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.files.listing import NoImages, list_images
from cloudseg.data.formats.rle_tables import ONLY_CLASS
from cloudseg.data.labels.mask_files import MaskFiles
from cloudseg.data.labels.masks.legend import GROUND, LEGEND
from cloudseg.data.labels.masks.pairing import pair_files
from cloudseg.data.sources.acceptance import accepted
from cloudseg.data.sources.source import Source
from cloudseg.geometry.numbered import Numbered
from cloudseg.kinds import all_kinds
from cloudseg.scoring.evidence import Truth
from cloudseg.scoring.metrics import Metric
from cloudseg.scoring.scorer import CaseScore, warn_of_no_confidences
from cloudseg.system.errors import CloudsegError, CloudsegWarning, counted, some, warn
from cloudseg.system.names import find_path
from cloudseg.system.threads import parallel_map


def _catalog_of(masks: MaskFiles) -> Catalog:
    """These masks have no images. The predicted files stand in for those."""
    source = Source(masks.data, masks.open_images(FileHashes(None), None), masks)
    return accepted(source, source.catalog, [])


@dataclass(frozen=True)
class _Predicted:
    """One image's predicted masks, as a Drawing."""

    catalog: Catalog
    row: int

    def masks(self) -> np.ndarray:
        return self.catalog.masks(self.row) > 0

    def objects(self) -> list[Numbered]:
        """Mask files have no confidences."""
        numbers = np.zeros((len(self.catalog.classes), *self.catalog.entries[self.row].size), np.int32)
        for plane, objects in zip(numbers, self.catalog.objects(self.row)):
            plane.flat[objects.pixels] = objects.owners + 1
        return [Numbered(plane, np.ones(plane.max() + 1)) for plane in numbers]


def scores_of_folders(folder: Path, truth_folder: Path, metric: Metric, settings: dict[str, Any]) -> list[CaseScore]:
    """Those of the predicted cases that have a truth. `settings` are the keys of `data` for the true masks."""
    for kind in all_kinds():
        if case_scores := kind.scores_of_folders(folder, truth_folder, metric, settings):
            return case_scores
    try:
        files = {name: path for name, path in list_images(folder).items() if not name.startswith("overlays/")}
    except NoImages:
        raise CloudsegError(
            f"{folder} holds no masks. For polygons, use `predict --format coco`, or `cloudseg evaluate`."
        ) from None
    images = _images_of(files)
    has_legend = (folder / LEGEND).exists()
    task = "multiclass" if has_legend else "instances" if metric.by_objects else "multilabel"
    data = DataConfig(task=task, orientation="stored")
    own = data
    if not has_legend and (ground := folder / GROUND).exists():
        own = replace(data, values={"0": ONLY_CLASS, OTHER: ONLY_CLASS} | {ground.read_text().strip(): BACKGROUND})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CloudsegWarning)  # A model need not predict every value.
        ours = _catalog_of(MaskFiles(folder, own, pair_files(images, files)))

    pairs = pair_files(images, list_images(truth_folder))
    if pairs.orphans:
        raise CloudsegError(
            f"{folder} has no prediction for {counted(len(pairs.orphans), 'mask')} of {truth_folder}: "
            f"{some(each.image for each in pairs.orphans)}. Give masks for the same images."
        )
    labels = MaskFiles(truth_folder, replace(data, **settings), pairs)
    if not labels.by_folder and (unscored := len(images) - len(pairs.files)):
        warn(f"{counted(unscored, 'image')} of {folder} had no truth and went unscored.")
        labels.data = replace(labels.data, unlisted="skip")
    if has_legend and not (find_path(truth_folder, LEGEND) or settings.keys() & {"values", "classes"}):
        labels.data = replace(labels.data, legend=ours.legend)
    if not (labels.by_folder or labels.data.root or all(map(str.isdecimal, set(ours.classes) - {BACKGROUND}))):
        labels.names.root = truth_folder.absolute().parent
    theirs = _catalog_of(labels)
    ours, theirs = _with_shared_classes(ours, theirs, folder, truth_folder)
    rows = {name: row for row, name in enumerate(ours.ids)}

    def score_case(row: int) -> CaseScore:
        return CaseScore.of(_Predicted(ours, rows[theirs.ids[row]]), Truth.of(theirs, row, None, metric), metric)

    warn_of_no_confidences(metric, folder)
    return list(parallel_map(score_case, range(len(theirs))))


def _images_of(files: dict[str, Path]) -> dict[str, Path]:
    """A file for each image. Several folders that all hold the same names are those of classes."""
    by_folder: dict[str, dict[str, Path]] = {}
    for name, path in files.items():
        folder, _, rest = name.partition("/")
        by_folder.setdefault(folder, {})[rest] = path
    first, *others = by_folder.values()
    are_classes = others and "" not in first and all(each.keys() == first.keys() for each in others)
    return first if are_classes else files


def _with_shared_classes(ours: Catalog, theirs: Catalog, folder: Path, truth_folder: Path) -> list[Catalog]:
    """Both catalogs with the classes of either. Where each has just one, its name does not matter."""
    named = [set(each.classes) - {BACKGROUND} for each in (ours, theirs)]
    if len(ours.classes) == len(theirs.classes) == 1:
        return [ours, theirs]
    if not (named[0] <= named[1] or named[1] <= named[0]):
        raise CloudsegError(
            f"The classes of {folder} are {some(ours.classes, 20)}, and those of {truth_folder} are "
            f"{some(theirs.classes, 20)}. Say which is which in the truth, with data.classes or data.values."
        )
    classes = list(dict.fromkeys([*ours.classes, *theirs.classes]))
    return [each.renumbered(classes, list(map(classes.index, each.classes))) for each in (ours, theirs)]
