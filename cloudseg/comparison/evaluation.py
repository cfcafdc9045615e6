"""The Evaluation: a model's scores on a labelled data set, as text, JSON, a table of images and a report."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cloudseg.comparison.by_case import ByCase, Scored
from cloudseg.comparison.errors import KINDS, kinds_of
from cloudseg.comparison.gallery import Card, how_many, sign_of, with_scores, worth_showing
from cloudseg.data.cases.catalog import Catalog
from cloudseg.geometry.resize import Size, show_size
from cloudseg.scoring.bootstrap import bootstrap
from cloudseg.scoring.metrics import (
    Areas,
    Metric,
    class_scores,
    score_of,
    scores_or_nan,
    show_score,
    totals_by,
)
from cloudseg.scoring.scorer import CaseScore, absent_from, areas_of_all, image_dice, points_in
from cloudseg.system.console import table
from cloudseg.system.errors import counted, some
from cloudseg.system.notebook import Shown, figures, heading, html_table, paragraphs
from cloudseg.system.threads import bounded_map

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Evaluation(Shown):
    """A model's scores. `score`, `interval`, `image_scores`, `by_case`, `to_dict` and `show` are public."""

    metric_name: str
    metric: Metric
    catalog: Catalog
    """The images that were scored."""
    case_scores: Sequence[CaseScore]
    size: Size | None
    trained_on: Sequence[bool]
    """For each image, whether the model has learned from it or from a relative."""
    counts: np.ndarray
    """(images, classes, 2): the true objects, and the predicted ones."""
    draw: Callable[[int], Card] = lambda place: {}
    """Makes the card of the image at a position, without its scores."""
    left_out: Sequence[str] = ()
    """The images that were not scored for that reason."""
    example: str = ""
    """Of an image that the model has seen, and how."""
    others: Sequence["Evaluation"] = ()
    """The same predictions under any further metrics."""

    @cached_property
    def points(self) -> np.ndarray:
        return points_in(self.catalog, self.case_scores, self.metric)

    @cached_property
    def areas(self) -> Areas:
        return areas_of_all(self.case_scores)

    @property
    def score(self) -> float:
        """The metric over all the images."""
        return score_of(self.metric, self.points)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The score's 95% interval over resampled images, or groups of them. It leaves out training noise."""
        return bootstrap(self.metric, totals_by(self.catalog.units, self.points)[None])

    @property
    def by_class(self) -> dict[str, dict[str, float]]:
        """Each class's score under the metric, and the ratios of its pixels over all images. 0 of 0 is NaN."""
        overlap, predicted, true = (each.sum(axis=0) for each in self.areas)
        with np.errstate(invalid="ignore"):
            columns = {
                "score": class_scores(self.metric, self.points),
                "dice": 2 * overlap / (predicted + true),
                "iou": overlap / (predicted + true - overlap),
                "precision": overlap / predicted,
                "recall": overlap / true,
            }
        rows = np.transpose(list(columns.values())).tolist()
        return {name: dict(zip(columns, row)) for name, row in zip(self.catalog.classes, rows)}

    def cards(self) -> list[Card]:
        """Those of the images that a report shows."""
        kinds, metric = kinds_of(self.metric, self.areas, self.points), self.metric
        wrong = self.areas.predicted + self.areas.true > 2 * self.areas.overlap
        scores = metric.score(self.points) * sign_of(metric)
        places = worth_showing(scores, (self.areas.predicted + self.areas.true).any(axis=1), how_many(self.catalog))

        def card(place: int) -> Card:
            own = [KINDS[kind] if is_wrong else None for kind, is_wrong in zip(kinds[place], wrong[place])]
            return with_scores(self.draw(place), metric, self.points[place], own)

        return list(bounded_map(card, places, self.catalog.most_pixels))

    @property
    def image_columns(self) -> dict[str, list[Any]]:
        by_class = scores_or_nan(self.metric, self.points[:, :, None]).T
        return {
            "image": self.catalog.ids,
            "score": scores_or_nan(self.metric, self.points).tolist(),
            "dice": image_dice(self.catalog, self.areas).tolist(),
            **{f"score[{name}]": values.tolist() for name, values in zip(self.catalog.classes, by_class)},
            "trained_on": list(self.trained_on),
        }

    @property
    def image_scores(self) -> "pd.DataFrame":
        """A row for each image, by id: its scores, and whether the model has learned from it."""
        import pandas as pd

        return pd.DataFrame(self.image_columns).set_index("image")

    @cached_property
    def cases(self) -> ByCase:
        scored = [Scored(each.metric_name, each.metric, each.points) for each in (self, *self.others)]
        return ByCase.of(self.catalog, self.areas, self.counts, scored)

    @property
    def by_case(self) -> "pd.DataFrame":
        """A row for each case and class: its score under each metric, and its true and predicted size and count."""
        import pandas as pd

        header, *rows = self.cases.rows
        return pd.DataFrame(rows, columns=header).set_index(header[:2])

    def to_dict(self) -> dict[str, Any]:
        """What `cloudseg evaluate --json` prints."""
        by_class = {name: {key: _or_none(each) for key, each in row.items()} for name, row in self.by_class.items()}
        return {
            "metric": self.metric_name,
            "score": self.score,
            **dict(zip(("low", "high"), self.interval)),
            "images": len(self.catalog),
            "trained_on": sum(self.trained_on),
            "left_out": len(self.left_out),
            "absent": self.absent,
            "scoring_size": show_size(self.size),
            "by_class": by_class,
            "metrics": {
                each.metric_name: dict(zip(("score", "low", "high"), (each.score, *each.interval)))
                for each in (self, *self.others)
            },
            "over_cases": {
                name: {column: {key: _or_none(each) for key, each in spread.items()} for column, spread in own.items()}
                for name, own in self.cases.summary.items()
            },
            "unit": self.cases.unit,
        }

    @property
    def csv_tables(self) -> list[list[list[object]]]:
        """The rows by image, and those by case and class."""
        columns = self.image_columns
        tables: list[Any] = [[columns, *zip(*columns.values())], self.cases.rows]
        return [[list(map(_or_none, row)) for row in rows] for rows in tables]

    @property
    def headline(self) -> str:
        low, high = self.interval
        interval = f" (95% interval {low:.4f} to {high:.4f})" if len(self.catalog.members) > 1 else ""
        images = counted(len(self.catalog), self.catalog.noun)
        partial = f"; partial, without {some(self.absent, 3)}" if self.absent else ""
        return f"{self.metric.name} {self.score:.4f}{interval} on {images}, at {show_size(self.size)} size{partial}"

    @property
    def absent(self) -> list[str]:
        """The classes that none of the images has. They earn nothing."""
        return absent_from(self.catalog.classes, self.areas.true)

    @property
    def caveats(self) -> list[str]:
        noun, lines = self.catalog.noun, []
        if self.left_out:
            count = counted(len(self.left_out), noun)
            lines.append(f"Left out, since the model has learned from them or from relatives: {count}. {self.example}.")
        if seen := sum(self.trained_on):
            lines.append(f"The model has learned from {counted(seen, noun)} of these, so the score is too high.")
        if not self.catalog.presence.any():
            lines.append(f"No {noun} has a mask, so the score shows only whether the model predicts false ones.")
        return lines

    @property
    def class_table(self) -> tuple[list[str], list[list[str]]]:
        header = ["class", self.metric.name, "pooled Dice", "pooled IoU", "precision", "recall"]
        return header, [[name, *map(show_score, row.values())] for name, row in self.by_class.items()]

    def _repr_html_(self) -> str:
        from cloudseg.comparison import charts

        notes = paragraphs([*(each.headline for each in self.others), *self.caveats])
        return "".join(
            [heading(self.headline), notes, html_table(*self.class_table), figures(charts.agreements(self.cases), 460)]
        )

    def __repr__(self) -> str:
        lines = [self.headline, *(each.headline for each in self.others), table(*self.class_table)]
        if self.others or self.catalog.kind.axes == 3:
            lines += [f"The mean and the standard deviation over {self.catalog.noun}s:", table(*self.cases.table)]
        return "\n".join([*lines, *self.caveats])


def _or_none(value: object) -> object:
    return None if isinstance(value, float) and math.isnan(value) else value
