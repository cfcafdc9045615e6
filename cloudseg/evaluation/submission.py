"""Submission files: would Kaggle accept one, and what does it score?"""

from collections import defaultdict
from pathlib import Path

import numpy as np

from cloudseg import rle
from cloudseg.config import DataConfig
from cloudseg.data.catalog import pack, unpack
from cloudseg.data.layouts import RleTable, Row
from cloudseg.data.locate import stem
from cloudseg.data.plausibility import line_length
from cloudseg.data.submission_rows import ANY_CLASS
from cloudseg.data.tables import plain
from cloudseg.errors import CloudsegError, counted, refuse, some, warn
from cloudseg.evaluation.dice import dice
from cloudseg.resize import Size

Pair = tuple[str, str]
"""(image, class)"""


def check(path: Path, sample: Path, size: Size | None, data: DataConfig | None = None) -> int:
    """The count of rows, or an error that lists all that Kaggle would refuse."""
    file, wanted = RleTable(path, data), RleTable(sample, data)
    sample_problems: list[str] = []
    pairs = dict.fromkeys((row.image, row.label) for row in wanted.rows(sample_problems))
    refuse(sample_problems, sample, "Give the competition's own sample.")
    any_class = not wanted.layout.joined and {label for _, label in pairs} == {ANY_CLASS}

    problems, count = _form_problems(file, wanted), 0
    seen: dict[Pair, bytes] = {}
    for row in file.rows(problems):
        count += 1
        pair = row.image, row.label
        try:
            earlier, seen[pair] = seen.get(pair), pack(rle.NO_EDGES)
            if (row.image, ANY_CLASS if any_class else row.label) not in pairs:
                raise CloudsegError("the sample has no such row")
            if earlier and file.layout.class_column:
                raise CloudsegError("a duplicate row")
            edges = rle.parse(row.rle, strict=True)
            if size:
                rle.check_inside(edges, size)
            if not file.layout.class_column:  # These competitions take a row for each object.
                seen[pair] = pack(_apart(edges, unpack(earlier)) if earlier else edges)
        except CloudsegError as error:
            problems.append(f"{row.place}: {error}")
    given = {(image, ANY_CLASS if any_class else label) for image, label in seen}
    if missing := [_name(pair, wanted) for pair in pairs if pair not in given]:
        problems.append(f"missing {counted(len(missing), 'row')} of the sample: {some(missing, 20)}")
    refuse(problems, path, "Kaggle would not accept this file.")
    return count


def _apart(edges: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    both = rle.union([edges, earlier])
    if rle.area(both) < rle.area(edges) + rle.area(earlier):
        raise CloudsegError("it overlaps an earlier row of the same image")
    return both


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

    def pair_of(row: Row) -> Pair:
        return stem(row.image), row.label

    for row in table.rows(problems):
        try:
            parts[pair_of(row)].append(pack(rle.parse(row.rle)))
        except CloudsegError as error:
            problems.append(f"{row.place}: {error}")
    refuse(problems or ([] if parts else ["it has no rows"]), table.path, "Mend the table.")
    return {pair: pack(rle.union([unpack(part) for part in each])) for pair, each in parts.items()}


def score(path: Path, truth_path: Path) -> float:
    """Mean Dice over the truth's (image, class) pairs, straight from the runs."""
    file, truth_table = RleTable(path), RleTable(truth_path)
    predicted, truth = _read_masks(file), _read_masks(truth_table)
    if truth_table.layout.joined:
        pairs = list(truth)
    else:  # These tables need no row for an empty mask.
        classes = sorted({label for _, label in [*truth, *predicted] if label})
        pairs = [
            (image, label) for image in dict.fromkeys(name for name, _ in [*truth, *predicted]) for label in classes
        ]
    images = {image for image, _ in predicted}
    missing = [pair for pair in truth if (pair not in predicted if file.layout.joined else pair[0] not in images)]
    if missing:
        raise CloudsegError(
            f"{path} is missing {counted(len(missing), 'row')} of {truth_path}: "
            f"{some(_name(pair, truth_table) for pair in missing)}. Give a submission for the same images."
        )
    if extra := len(predicted.keys() - set(pairs)):
        warn(f"{counted(extra, 'row')} of {path} had no truth and went unscored.")

    nothing = pack(rle.NO_EDGES)
    shared = [pair for pair in pairs if nothing not in (predicted.get(pair, nothing), truth.get(pair, nothing))][:200]
    heights = [line_length([unpack(masks[pair]) for pair in shared]) for masks in (predicted, truth)]
    # A slanted edge puts the estimate a pixel or two out.
    if heights[0] and heights[1] and abs(heights[0] - heights[1]) > 2 + heights[1] // 20:
        raise CloudsegError(
            f"The runs of {path} repeat every {heights[0]} pixels and those of {truth_path} every {heights[1]}, so "
            "they are for different sizes. `cloudseg export resize=HxW` writes the truth at another size."
        )

    def pair_dice(pair: Pair) -> float:
        masks = [unpack(table.get(pair, nothing)) for table in (predicted, truth)]
        total = sum(map(rle.area, masks))
        return float(dice(total - rle.area(rle.union(masks)), total))

    return float(np.mean([pair_dice(pair) for pair in pairs]))
