"""Two tables of RLE."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.cases.packed import EMPTY_RLE, pack, unpack
from cloudseg.data.files.listing import stem
from cloudseg.data.formats.rle_tables import RleTable
from cloudseg.data.labels.plausibility import line_length
from cloudseg.geometry import rle
from cloudseg.geometry.objects import components
from cloudseg.geometry.resize import Size
from cloudseg.kinds import all_kinds
from cloudseg.scoring.metrics import Metric
from cloudseg.scoring.scorer import CaseScore, RleMask, warn_of_no_confidences
from cloudseg.submission.rows import ANY_CLASS, Pair, pair_name
from cloudseg.system.errors import CloudsegError, counted, refuse, some, warn

Rows = dict[Pair, list[bytes]]
"""The packed edges of each row, by its image and class."""


def _read_rows(table: RleTable) -> tuple[Rows, dict[Pair, list[float]]]:
    """The rows, and the confidence of each if the table has those."""
    problems = list[str]()
    parts, confidences = defaultdict(list), defaultdict(list)
    for row in table.rows(problems):
        try:
            parts[stem(row.image), row.label].append(pack(rle.parse(row.rle, dialect=table.dialect)))
        except CloudsegError as error:
            problems.append(f"{row.place}: {error}")
        if row.confidence is not None:
            confidences[stem(row.image), row.label].append(row.confidence)
    refuse(problems or ([] if parts else ["it has no rows"]), table.path, "Mend the table.")
    return parts, confidences


def _united(rows: Rows) -> dict[Pair, bytes]:
    return {pair: pack(rle.union([unpack(part) for part in each])) for pair, each in rows.items()}


def _with_background(truth: Rows, predicted: Rows) -> Rows:
    """For `task=multiclass`, a table may leave out the background: it is what the truth gives to no other class.

    The submission's classes cover the image, which shows its size.
    """
    if any(label == BACKGROUND for _, label in truth) or all(label != BACKGROUND for _, label in predicted):
        return truth
    whole, drawn = (_united(_by_image(rows)) for rows in (predicted, truth))
    background = {
        (image, BACKGROUND): [pack(rle.without(unpack(packed), unpack(drawn.get((image, ""), EMPTY_RLE))))]
        for (image, _), packed in whole.items()
        if (image, "") in drawn
    }
    return truth | background


def _by_image(rows: Rows) -> Rows:
    joined: Rows = defaultdict(list)
    for (image, _), parts in rows.items():
        joined[image, ""] += parts
    return joined


def _as_objects(truth: Rows, predicted: Rows, size: Size | None, table: RleTable, order: str) -> Rows:
    """If no mask of the truth has several rows, its objects are its connected parts, as they are in training."""
    if table.form.lists_objects or any(len(set(parts)) > 1 for parts in truth.values()):
        return truth
    if not size and any(len(set(parts)) > 1 for parts in predicted.values()):
        raise CloudsegError(
            f"The submission has a row for each object, and {table.path} has one for each mask. Add --size HxW, so "
            "that those can be split into their connected parts."
        )
    if not size:
        warn(f"{table.path} has one row for each mask, so each is one object. For its connected parts, add --size HxW.")
        return truth

    def parts_of(packed: bytes) -> list[bytes]:
        mask = rle.decode(unpack(packed), size, order)
        return [pack(edges) for number, edges in rle.encode_labels(components(mask), order).items() if number]

    return {pair: parts_of(parts[0]) or [EMPTY_RLE] for pair, parts in truth.items()}


def _scored_pairs(truth: dict[Pair, bytes], predicted: dict[Pair, bytes], table: RleTable) -> list[Pair]:
    """The truth's pairs. A table with a class column may have no rows for clean images: the submission adds those."""
    if table.layout.joined or not table.layout.class_column:
        return list(truth)
    images = dict.fromkeys(image for image, _ in truth)
    if EMPTY_RLE not in truth.values() and (clean := {image for image, _ in predicted} - set(images)):
        warn(f"{counted(len(clean), 'image')} with no row in {table.path} counted as clean.")
        images |= dict.fromkeys(sorted(clean))
    classes = sorted({label for _, label in truth if label})
    return [(image, label) for image in images for label in classes]


def _check_classes(predicted: dict[Pair, bytes], truth: dict[Pair, bytes], path: Path, truth_path: Path) -> None:
    """Refuse a class that the truth lacks. Scoring it would give a point for each image where it is left empty."""
    known = {label for _, label in truth} - {""}
    if extra := sorted({label for _, label in predicted} - known - {"", ANY_CLASS}):
        raise CloudsegError(
            f"{path} has {counted(len(extra), 'class name')} that {truth_path} lacks: {some(extra)}, beside "
            f"{some(sorted(known), 20) or 'none'}. Mend the spelling or, for a class that is truly absent, give the "
            "truth an empty row for it."
        )


class PairedTables(NamedTuple):
    """The united masks of both tables, for a kind whose cases have several rows."""

    predicted: Mapping[Pair, bytes]
    truth: Mapping[Pair, bytes]
    size: Size | None
    data: DataConfig
    order: str


def scores_of_tables(
    path: Path, truth_path: Path, metric: Metric, data: DataConfig, size: Size | None
) -> list[CaseScore]:
    """Only the truth's (image, class) pairs earn points."""
    file = RleTable(path, data)
    truth_table = RleTable(truth_path, data)
    ours, confidences = _read_rows(file)
    theirs = _with_background(_read_rows(truth_table)[0], ours)
    order = data.order_or(truth_table.layout.known.order)
    if metric.by_objects:
        theirs = _as_objects(theirs, ours, size, truth_table, order)
    predicted, truth = _united(ours), _united(theirs)
    if truth_table.layout.class_column and not truth_table.layout.joined:  # Other tables list every pair.
        _check_classes(predicted, truth, path, truth_path)
    pairs = _scored_pairs(truth, predicted, truth_table)
    images = {image for image, _ in predicted}
    missing = [pair for pair in truth if (pair not in predicted if file.layout.joined else pair[0] not in images)]
    if missing:
        raise CloudsegError(
            f"{path} is missing {counted(len(missing), 'row')} of {truth_path}: "
            f"{some(pair_name(pair, truth_table) for pair in missing)}. Give a submission for the same images."
        )
    if extra := len(predicted.keys() - set(pairs)):
        warn(f"{counted(extra, 'row')} of {path} had no truth and went unscored.")

    for kind in all_kinds():
        if case_scores := kind.scores_of_tables(PairedTables(predicted, truth, size, data, order), metric):
            return case_scores
    shared = [pair for pair in pairs if EMPTY_RLE not in (predicted.get(pair, EMPTY_RLE), truth.get(pair, EMPTY_RLE))]
    heights = [line_length([unpack(masks[pair]) for pair in shared[:200]]) for masks in (predicted, truth)]
    # A slanted edge puts the estimate a pixel or two out.
    if heights[0] and heights[1] and abs(heights[0] - heights[1]) > 2 + heights[1] // 20:
        raise CloudsegError(
            f"The runs of {path} repeat every {heights[0]} pixels and those of {truth_path} every {heights[1]}, so "
            "they are for different sizes. `cloudseg export resize=HxW` writes the truth at another size."
        )

    if not confidences:
        warn_of_no_confidences(metric, path)
    scored = {pair for pair in pairs if not (metric.skips_background and pair[1] == BACKGROUND)}
    classes = sorted({label for _, label in scored})

    def sides(pair: Pair) -> tuple[RleMask, RleMask]:
        if pair not in scored:
            return RleMask(), RleMask()
        parts = list(map(unpack, ours.get(pair, [])))
        if metric.by_objects and not file.form.lists_objects and sum(map(rle.area, parts)) > rle.area(rle.union(parts)):
            raise CloudsegError(
                f"{path.name} ({pair[0]}): its rows overlap, and Kaggle would refuse that. "
                "Give each pixel to one object."
            )
        return RleMask(parts, confidences.get(pair, [])), RleMask(
            list(map(unpack, dict.fromkeys(theirs.get(pair, []))))
        )

    def score_case(image: str) -> CaseScore:
        predicted, true = zip(*(sides((image, label)) for label in classes))
        case_scores = CaseScore.of_runs(predicted, true, metric)
        return case_scores._replace(points=case_scores.points * [[(image, label) in scored] for label in classes])

    return list(map(score_case, dict.fromkeys(image for image, _ in pairs)))
