"""Pairing volumes for `cloudseg score`: two folders of label volumes, or two tables with a row for each slice."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.cases.packed import EMPTY_RLE, unpack
from cloudseg.data.cases.problems import Problems
from cloudseg.data.files.listing import natural
from cloudseg.data.finding.inventory import files_at
from cloudseg.data.formats.images import is_tiff, is_volume_file
from cloudseg.data.labels.base import ImageLabels
from cloudseg.data.labels.name_files import name_files
from cloudseg.geometry import rle
from cloudseg.geometry.grid import Grid
from cloudseg.geometry.solids import Mask3D, edges_of_values
from cloudseg.kinds.volume.formats.scan import Scan, depth_of, open_file, suffix_of, without_suffix
from cloudseg.kinds.volume.formats.stored import millimetres
from cloudseg.kinds.volume.formats.tiff_stacks import pages_of
from cloudseg.kinds.volume.reading.label_grids import on_the_grid_of
from cloudseg.kinds.volume.reading.label_values import drawn_in, labels_from
from cloudseg.scoring.metrics import Metric
from cloudseg.scoring.scorer import CaseScore, RleMask
from cloudseg.scoring.volume_metrics import VolumeDice
from cloudseg.submission.paired.tables import PairedTables
from cloudseg.submission.rows import Pair
from cloudseg.system.errors import CloudsegError, counted, some, warn


def holds_volumes(folder: Path, metric: Metric, settings: dict[str, Any]) -> bool:
    """The pages of a TIFF file are slices if it says so, or if the metric or `data.volumes` does."""
    files = list(volumes_in(folder).values())
    if not files or settings.get("volumes") is False:
        return False
    is_meant = metric.by_volume or settings.get("volumes") or any(is_volume_file(file.name) for file in files)
    return bool(is_meant or (pages_of(files[0]).are_slices if is_tiff(files[0]) else depth_of(files[0], True) > 1))


def volumes_in(folder: Path) -> dict[str, Path]:
    return {
        without_suffix("/".join(file.parts)).removesuffix(".seg"): file.path
        for file in files_at(folder, [folder])
        if suffix_of(file.name)
    }


def scores_of_folders(folder: Path, truth_folder: Path, metric: Metric, settings: dict[str, Any]) -> list[CaseScore]:
    """Files are paired by name, and a value means the same in both. `settings` are keys of `data`."""
    ours, theirs = volumes_in(folder), volumes_in(truth_folder)
    ours |= {short: ours[name] for name in ours if (short := name.removesuffix("_0000")) not in ours}
    if missing := [name for name in theirs if name not in ours] if theirs else ["any"]:
        raise CloudsegError(
            f"{folder} has no prediction for {some(missing)} of {truth_folder}. Give label volumes of the same names."
        )
    if extra := len(set(ours.values())) - len(theirs):
        warn(f"{counted(extra, 'volume')} of {folder} had no truth and went unscored.")
    data = replace(DataConfig(**settings), task="instances" if metric.by_objects else "multilabel")
    grids, drawn = {}, {}
    for name, path in theirs.items():
        label = open_file(path, data.mask_array, is_mask=True)
        grids[name] = Scan(name, [label], data).grid
        for side, each in (("predicted", open_file(ours[name], is_mask=True)), ("true", label)):
            drawn[f"{side}/{name}"] = drawn_in(each, on_the_grid_of(label, each, data.label_grid == "voxels")[0], data)
    shapes = {key: grids[key.partition("/")[2]].shape for key in drawn}
    files = name_files(truth_folder, truth_folder.absolute().parent)
    labels = labels_from(drawn, shapes, data, files, truth_folder, Problems())

    for side in ("predicted/", "true/"):  # A folder in which no volume has two values of a class holds plain masks.
        own = [each for name, each in labels.images.items() if name.startswith(side)]
        if all(len(parts) < 2 for each in own for parts in each.objects.values()):
            for volume in own:
                volume.objects.clear()

    def score_case(name: str) -> CaseScore:
        sides = [labels.images[f"{side}/{name}"] for side in ("predicted", "true")]
        ignored = unpack(sides[1].ignored or EMPTY_RLE)
        if metric.by_objects:
            found, true = (_objects(side, len(labels.classes), ignored, grids[name]) for side in sides)
            return CaseScore.of_runs(found, true, metric)
        ours, theirs = (
            [
                Mask3D(rle.without(unpack(side.masks.get(at, EMPTY_RLE)), ignored), grids[name])
                for at in range(len(labels.classes))
            ]
            for side in sides
        )
        return CaseScore.in_3d(ours, theirs, metric)

    return list(map(score_case, grids))


def _objects(labels: ImageLabels, classes: int, ignored: np.ndarray, grid: Grid) -> list[RleMask]:
    """Each class's objects: its values if it has several, and else its connected parts."""

    def of_class(label: int) -> list[np.ndarray]:
        if label in labels.objects:
            return [rle.without(unpack(each), ignored) for each in labels.objects[label]]
        parts = Mask3D(rle.without(unpack(labels.masks.get(label, EMPTY_RLE)), ignored), grid).numbered()
        return [edges for value, edges in edges_of_values(parts).items() if value]

    return [RleMask(of_class(label)) for label in range(classes)]


def scores_of_slices(tables: PairedTables, metric: Metric) -> list[CaseScore]:
    """An id ends in its slice's number, and the rest of it names the volume."""
    predicted, truth, size, data, order = tables
    if not (size or isinstance(metric, VolumeDice)):
        raise CloudsegError(f"{metric.name} needs the slices' size. Add --size HxW, or use `cloudseg evaluate`.")
    if not size:  # Any size that holds the runs gives the same overlaps.
        size, order = (
            (1, max(int(unpack(each).max(initial=1)) for each in (*predicted.values(), *truth.values()))),
            "rows",
        )
    volumes = defaultdict(list)
    for name in sorted({image for image, _ in truth}, key=natural):
        volumes[re.sub(r"\d+$", "", name)].append(name)
    classes = sorted({label for _, label in truth} - {"", BACKGROUND})

    def solid(masks: Mapping[Pair, bytes], slices: list[str], label: str, grid: Grid) -> Mask3D:
        parts = [unpack(masks.get((name, label), EMPTY_RLE)) for name in slices]
        for each in parts:
            rle.check_inside(each, size)
        if order != "rows":
            parts = [rle.encode(rle.decode(each, size, order), "rows") for each in parts]
        return Mask3D(rle.union([each + index * math.prod(size) for index, each in enumerate(parts)]), grid)

    case_scores = []
    for slices in volumes.values():
        grid = Grid((len(slices), *size), millimetres(data.typed_spacing(3)))
        ours, theirs = ([solid(side, slices, each, grid) for each in classes] for side in (predicted, truth))
        case_scores.append(CaseScore.in_3d(ours, theirs, metric))
    return case_scores
