"""Submission files: would Kaggle accept one, and what does it score?"""

from collections import defaultdict
from pathlib import Path

import numpy as np

from cloudseg import rle
from cloudseg.config import DataConfig
from cloudseg.data.catalog import NO_RUNS, pack, unpack
from cloudseg.data.layouts import RleTable
from cloudseg.data.locate import stem
from cloudseg.data.plausibility import line_length
from cloudseg.data.submission_rows import ANY_CLASS
from cloudseg.data.tables import plain
from cloudseg.errors import CloudsegError, counted, refuse, some, warn
from cloudseg.evaluation.dice import dice
from cloudseg.resize import Size

Pair = tuple[str, str]
"""(image, class)"""

_SHOWN = 20


def check(path: Path, sample: Path, size: Size | None, data: DataConfig | None = None) -> int:
    """The count of rows, or an error that lists all that Kaggle would refuse."""
    file, wanted = RleTable(path, data), RleTable(sample, data)
    sample_problems: list[str] = []
    pairs = dict.fromkeys((row.image, row.label) for row in wanted.rows(sample_problems))
    refuse(sample_problems, sample, "Give the competition's own sample.")
    any_class = not wanted.layout.joined and {label for _, label in pairs} == {ANY_CLASS}

    problems, count, strangers = _form_problems(file, wanted), 0, list[str]()
    seen: dict[Pair, list[bytes]] = {}
    for row in file.rows(problems):
        count += 1
        parts = seen.setdefault((row.image, row.label), [])
        parts.append(NO_RUNS)
        if (row.image, ANY_CLASS if any_class else row.label) not in pairs:
            strangers.append(row.place)
            continue
        try:
            if len(parts) > 1 and not file.layout.row_for_each_object:
                raise CloudsegError("a duplicate row")
            edges = rle.parse(row.rle, strict=True)
            if size:
                rle.check_inside(edges, size)
            if file.layout.row_for_each_object:
                parts[-1] = pack(edges)
        except CloudsegError as error:
            problems.append(f"{row.place}: {error}")
    problems += [
        f"{image}: its rows overlap" for (image, _), parts in seen.items() if len(parts) > 1 and _overlap(parts)
    ]
    problems += [f"{place}: the sample has no such row" for place in strangers[:_SHOWN]]
    if len(strangers) > _SHOWN:  # The wrong file has thousands.
        problems.append(f"the sample lacks {counted(len(strangers) - _SHOWN, 'more row')} too")
    given = {(image, ANY_CLASS if any_class else label) for image, label in seen}
    if missing := [_name(pair, wanted) for pair in pairs if pair not in given]:
        problems.append(f"missing {counted(len(missing), 'row')} of the sample: {some(missing, _SHOWN)}")
    refuse(problems, path, "Kaggle would not accept this file.")
    return count


def _overlap(parts: list[bytes]) -> bool:
    masks = [unpack(part) for part in parts]
    return rle.area(rle.union(masks)) < sum(map(rle.area, masks))


def _name(pair: Pair, table: RleTable) -> str:
    return "_".join(pair) if table.layout.class_column else pair[0]


def _form_problems(file: RleTable, sample: RleTable) -> list[str]:
    """What cloudseg can read and Kaggle's scorer cannot."""
    table, header = file.table, [sample.table.header[column] for column in sample.columns]
    faults = {
        f"its cells are separated by {table.delimiter!r}, not by commas": table.delimiter != ",",
        f"it is in {table.encoding.upper()}, not in UTF-8": table.encoding != "utf-8",
        f"its header is on line {table.header_line}, not on line 1": table.header_line != 1,
        f"its header is {','.join(table.header)}, and the sample's is {','.join(header)}": (
            sorted(map(plain, table.header))
            not in (sorted(map(plain, header)), sorted(map(plain, sample.table.header)))
        ),
    }
    return [fault for fault, holds in faults.items() if holds]


def _read_masks(table: RleTable) -> dict[Pair, bytes]:
    problems, parts = list[str](), defaultdict(list)
    for row in table.rows(problems):
        try:
            parts[stem(row.image), row.label].append(pack(rle.parse(row.rle)))
        except CloudsegError as error:
            problems.append(f"{row.place}: {error}")
    refuse(problems or ([] if parts else ["it has no rows"]), table.path, "Mend the table.")
    return {pair: pack(rle.union([unpack(part) for part in each])) for pair, each in parts.items()}


def _scored_pairs(truth: dict[Pair, bytes], predicted: dict[Pair, bytes], table: RleTable) -> list[Pair]:
    """The truth's. Only Severstal's second layout has no rows for clean images, and takes those from the submission."""
    if table.layout.joined or not table.layout.class_column:
        return list(truth)
    images = dict.fromkeys(image for image, _ in truth)
    if NO_RUNS not in truth.values() and (clean := {image for image, _ in predicted} - set(images)):
        warn(f"{counted(len(clean), 'image')} with no row in {table.path} counted as clean.")
        images |= dict.fromkeys(sorted(clean))
    classes = sorted({label for _, label in truth if label} | {label for _, label in predicted} - {"", ANY_CLASS})
    return [(image, label) for image in images for label in classes]


def score(path: Path, truth_path: Path, data: DataConfig | None = None) -> float:
    """Mean Dice over the truth's (image, class) pairs, straight from the runs."""
    file, truth_table = RleTable(path, data), RleTable(truth_path, data)
    predicted, truth = _read_masks(file), _read_masks(truth_table)
    pairs = _scored_pairs(truth, predicted, truth_table)
    images = {image for image, _ in predicted}
    missing = [pair for pair in truth if (pair not in predicted if file.layout.joined else pair[0] not in images)]
    if missing:
        raise CloudsegError(
            f"{path} is missing {counted(len(missing), 'row')} of {truth_path}: "
            f"{some(_name(pair, truth_table) for pair in missing)}. Give a submission for the same images."
        )
    if extra := len(predicted.keys() - set(pairs)):
        warn(f"{counted(extra, 'row')} of {path} had no truth and went unscored.")

    shared = [pair for pair in pairs if NO_RUNS not in (predicted.get(pair, NO_RUNS), truth.get(pair, NO_RUNS))]
    heights = [line_length([unpack(masks[pair]) for pair in shared[:200]]) for masks in (predicted, truth)]
    # A slanted edge puts the estimate a pixel or two out.
    if heights[0] and heights[1] and abs(heights[0] - heights[1]) > 2 + heights[1] // 20:
        raise CloudsegError(
            f"The runs of {path} repeat every {heights[0]} pixels and those of {truth_path} every {heights[1]}, so "
            "they are for different sizes. `cloudseg export resize=HxW` writes the truth at another size."
        )

    def pair_dice(pair: Pair) -> float:
        masks = [unpack(table.get(pair, NO_RUNS)) for table in (predicted, truth)]
        total = sum(map(rle.area, masks))
        return float(dice(total - rle.area(rle.union(masks)), total))

    return float(np.mean([pair_dice(pair) for pair in pairs]))
