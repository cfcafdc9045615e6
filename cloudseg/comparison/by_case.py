"""The tables of a paper: each case and class under some metrics, with its true and predicted size and count."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.cases.catalog import Catalog
from cloudseg.geometry.objects import components
from cloudseg.geometry.solids import Mask3D
from cloudseg.scoring.evidence import Truth
from cloudseg.scoring.metrics import Areas, Metric, scores_or_nan, totals_by
from cloudseg.scoring.rule import Decision

SIZES = "true", "predicted", "difference"
COUNTS = "true objects", "predicted objects"


def object_counts(catalog: Catalog, row: int, decision: Decision, truth: Truth) -> np.ndarray:
    """(classes, 2): an entry's `COUNTS`. Unless the labels keep objects apart, those are connected parts."""

    def parts(label: int, mask: np.ndarray) -> int:
        if not mask.any():
            return 0
        return int(
            Mask3D.of(mask, truth.masks_3d[label].grid).parts.max() + 1 if truth.masks_3d else components(mask).max()
        )

    counts = np.full((len(catalog.classes), 2), np.nan)
    if catalog.is_divided:  # An object may lie in several blocks.
        return counts
    found = decision.objects() if catalog.target.keeps_objects else None
    true = truth.objects or (catalog.objects(row, truth.masks.shape[1:]) if found else None)
    for label in catalog.target.foreground:
        if found and true:
            counts[label] = len(true[label].areas), np.count_nonzero(found[label].areas)
        else:
            counts[label] = parts(label, truth.masks[label]), parts(label, decision.masks()[label])
    return counts


class Scored(NamedTuple):
    """The entries of a catalog under one metric."""

    name: str
    """As it was typed."""
    metric: Metric
    points: np.ndarray


@dataclass(frozen=True)
class ByCase:
    cases: list[str]
    classes: list[str]
    columns: dict[str, np.ndarray]
    """(cases, classes) for each metric, and then for `SIZES` and `COUNTS`. A score is NaN for a skipped mask."""
    unit: str
    """Of the sizes."""

    @staticmethod
    def of(catalog: Catalog, areas: Areas, counts: np.ndarray, scored: Sequence[Scored]) -> "ByCase":
        """The blocks of a scene add up to one case."""
        numbers = {name: number for number, name in enumerate(catalog.cases)}
        cases = np.array([numbers[entry.case] for entry in catalog.entries])
        columns = {name: scores_or_nan(metric, totals_by(cases, points)[:, :, None]) for name, metric, points in scored}
        unit, each = catalog.kind.pixel_sizes(catalog)
        true, predicted = (totals_by(cases, own * each[:, None]) for own in (areas.true, areas.predicted))
        columns |= dict(zip(SIZES, (true, predicted, predicted - true)))
        if not catalog.is_divided:
            columns |= dict(zip(COUNTS, np.moveaxis(counts, 2, 0)))
        shown = catalog.target.foreground
        classes = [name for name in catalog.classes if name != BACKGROUND]
        return ByCase(list(numbers), classes, {name: own[:, shown] for name, own in columns.items()}, unit)

    @property
    def header(self) -> list[str]:
        return [f"{name} ({self.unit})" if name in SIZES else name for name in self.columns]

    @property
    def rows(self) -> list[list[Any]]:
        """A header, and a row for each case and class."""
        values = np.stack(list(self.columns.values()), axis=-1).tolist()
        rows = ([case, name, *row] for case, own in zip(self.cases, values) for name, row in zip(self.classes, own))
        return [["case", "class", *self.header], *rows]

    @property
    def summary(self) -> dict[str, dict[str, dict[str, float]]]:
        """By class and column."""
        return {
            name: {column: _spread(values[:, label]) for column, values in self.columns.items()}
            for label, name in enumerate(self.classes)
        }

    @property
    def table(self) -> tuple[list[str], list[list[str]]]:
        rows = [[name, *(_shown(column, **each) for column, each in own.items())] for name, own in self.summary.items()]
        return ["class", *self.header], rows


def _spread(values: np.ndarray) -> dict[str, float]:
    """The deviation is that of a sample, as papers give it."""
    known = values[~np.isnan(values)]
    mean = float(known.mean()) if len(known) else math.nan
    return {"mean": mean, "deviation": float(known.std(ddof=1)) if len(known) > 1 else math.nan, "cases": len(known)}


def _shown(column: str, mean: float, deviation: float, cases: float) -> str:
    form = ",.2f" if column in (*SIZES, *COUNTS) else ".4f"
    return " ± ".join(format(each, form) for each in (mean, deviation) if not math.isnan(each)) or "-"
