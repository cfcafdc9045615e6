"""Where a run loses its score: the loss of each held-out mask, and sums of those that add up to one minus the score."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.runs.comparable import can_blend, check_comparable, shared_folds
from cloudseg.runs.names import run_folders
from cloudseg.runs.run import Run
from cloudseg.scoring.ceiling import ceiling
from cloudseg.scoring.metrics import Areas, Metric, scores_or_nan
from cloudseg.scoring.scores import Scores
from cloudseg.system.errors import counted
from cloudseg.system.files import is_whole

KINDS = ("missed", "shape", "false alarm")
"""A mask is there and scores nothing; it is found but drawn imperfectly; or it is predicted and is not there."""
MISSED, SHAPE, FALSE_ALARM = range(3)
SHOWN = 8
_WITNESSES = 9
_CEILING_PIXELS = 2 * 10**7


class ErrorSection(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1


def kinds_of(metric: Metric, areas: Areas, points: np.ndarray) -> np.ndarray:
    """The kind of error that each mask has, if it has any, as a position in `KINDS`."""
    earned = areas.overlap if metric.by_volume else points[..., 0]
    return np.select([areas.true == 0, earned <= 0], [FALSE_ALARM, MISSED], SHAPE)


@dataclass(frozen=True)
class Errors:
    """Every array is (held-out images, classes)."""

    run: Run
    scores: Scores

    @staticmethod
    def of(run: Run, folds: Sequence[int] | None = None) -> "Errors":
        return Errors(run, run.scored().scores(folds or run.scored_folds))

    @cached_property
    def lost(self) -> np.ndarray:
        """Each mask's part of one minus the score."""
        scores = self.scores
        totals = scores.points.sum(axis=0)
        lost = np.zeros(scores.points.shape[:2])
        for earned in range(0, totals.shape[1], 2):  # A metric of two terms has two pairs of points.
            short = scores.points[..., earned + 1] - scores.points[..., earned]
            # What a class loses is what the score would gain if it earned all its points. Its masks share that.
            mended = np.repeat(totals[None], len(totals), axis=0)
            np.einsum("cck->ck", mended)[:, earned] = totals[:, earned + 1]
            by_class, sums = scores.metric.score(mended) - scores.score, short.sum(axis=0)
            lost += short * np.divide(by_class, sums, out=np.zeros(len(totals)), where=sums != 0)
        # A user's metric need not be linear in its points, so the parts are scaled to add up.
        return np.asarray(lost * ((scores.metric.perfect - scores.score) / lost.sum() if lost.any() else 1))

    @cached_property
    def kinds(self) -> np.ndarray:
        scores = self.scores
        return kinds_of(scores.metric, scores.areas, scores.points)

    @cached_property
    def wrong(self) -> np.ndarray:
        """Whether a mask is missed or is a false alarm."""
        return (self.kinds != SHAPE) & (self.lost > 0)

    @cached_property
    def ceiling(self) -> float | None:
        """What a perfect model would score at the run's tier. It is None if images are not made smaller."""
        run, first = self.run, self.run.catalog.entries[0]
        if math.prod(first.size_at(run.tier)) >= math.prod(run.config.data.scoring_size or first.size):
            return None
        size, images = (
            run.config.data.scoring_size,
            int(np.clip(_CEILING_PIXELS / math.prod(run.config.data.scoring_size or first.size), 8, 100)),
        )
        return ceiling(self.scores.catalog, run.tier, size, self.scores.metric, images, run.config.rule)

    @property
    def noun(self) -> str:
        return self.scores.catalog.noun

    @property
    def parts(self) -> dict[str, float]:
        return {name: float(self.lost[self.kinds == kind].sum()) for kind, name in enumerate(KINDS)}

    @property
    def headline(self) -> str:
        missed, shape, false = self.parts.values()
        counts = [int((self.wrong & (self.kinds == kind)).sum()) for kind in (MISSED, FALSE_ALARM)]
        metric, score = self.scores.metric, self.scores.score
        return (
            f"{metric.name} is {score:.4f} on {counted(len(self.lost), f'held-out {self.noun}')}. Of the "
            f"{metric.perfect - score:.4f} that is lost, {missed:.4f} is from {counted(counts[0], 'missed mask')}, "
            f"{shape:.4f} from shape, and {false:.4f} from {counted(counts[1], 'false alarm')}."
        )

    def _sums(self, chosen: np.ndarray) -> list[str]:
        sums = [self.lost[chosen & (self.kinds == kind)].sum() for kind in range(len(KINDS))]
        return [f"{each:.4f}" for each in (*sums, sum(sums))]

    def by_class(self) -> ErrorSection:
        classes = self.scores.catalog.classes
        rows = [[name, *self._sums(np.arange(len(classes)) == label)] for label, name in enumerate(classes)]
        rows = [row for row in rows if not (self.scores.metric.by_volume and row[0] == BACKGROUND)]
        return ErrorSection("By class", ["class", *KINDS, "all"], [*rows, ["all", *self._sums(np.array(True))]])

    def by_size(self) -> ErrorSection:
        """In quarters of the true masks by area. A false alarm goes by its predicted area."""
        areas = self.scores.areas
        shares = np.where(areas.true > 0, areas.true, areas.predicted) / self.scores.counts.pixels[:, None]
        if self.scores.metric.by_volume:
            shares = shares * (np.array(self.scores.catalog.classes) != BACKGROUND)
        true = shares[(areas.true > 0) & (shares > 0)]
        edges = np.unique([0, *(np.quantile(true, [0.25, 0.5, 0.75]) if len(true) else []), 1])
        rows = []
        for low, high in pairwise(edges):
            chosen = (shares > low) & (shares <= high)
            count = (chosen & (areas.true > 0)).sum()
            rows.append([f"{100 * low:.3g}% to {100 * high:.3g}%", f"{count:,}", *self._sums(chosen)])
        return ErrorSection(f"By the mask's share of its {self.noun}", ["size", "true masks", *KINDS, "all"], rows)

    def confusions(self) -> ErrorSection:
        """Which class is taken for which: by pixels for one class a pixel, and else by images."""
        classes = self.scores.catalog.classes
        if confusion := self.run.folder.examples.confusion:
            counts = np.array(confusion)
            totals, unit = counts.sum(axis=1), f"{self.scores.catalog.kind.pixel_noun}s"
        else:
            missed, false = (1 * (self.wrong & (self.kinds == kind)) for kind in (MISSED, FALSE_ALARM))
            counts, totals, unit = missed.T @ false, (self.scores.areas.true > 0).sum(axis=0), f"{self.noun}s"
        shares = counts * (1 - np.eye(len(classes))) / np.maximum(totals, 1)[:, None]
        places = zip(*np.unravel_index(np.argsort(-shares, axis=None, kind="stable")[:SHOWN], shares.shape))
        rows = [[classes[a], classes[b], f"{counts[a, b]:,}", f"{shares[a, b]:.1%}"] for a, b in places if shares[a, b]]
        return ErrorSection("Which class is taken for which", ["true", "taken for", unit, "of the true"], rows, 2)

    def worst_images(self) -> ErrorSection:
        by_image = self.lost.sum(axis=1)
        rows = [
            [self.scores.catalog.ids[row], self._faults(row), f"{by_image[row]:.5f}"]
            for row in np.argsort(-by_image, kind="stable")[:SHOWN]
            if by_image[row] > 0
        ]
        return ErrorSection(f"The worst {self.noun}s", [self.noun, "faults", "lost"], rows, 2)

    def _faults(self, row: int) -> str:
        counts = Counter(KINDS[kind] for kind in self.kinds[row][self.lost[row] > 0])
        return ", ".join(f"{kind} ({count})" for kind, count in counts.most_common())

    def witnesses(self) -> list["Errors"]:
        """This run's errors, and those of the best runs beside it that held out the same images."""
        folds = self.run.scored_folds
        beside = (Run(path) for path in run_folders(self.run.path.parent) if is_whole(lambda: Run(path).folder.summary))  # noqa: B023
        others = [
            run
            for run in beside
            if run.identity.training_hash != self.run.identity.training_hash and set(folds) <= set(run.scored_folds)
            if is_whole(lambda: (run.config, run.folder.counts)) and can_blend([self.run, run])  # noqa: B023
        ]
        return [
            self,
            *(Errors.of(run, folds) for run in sorted(others, key=lambda run: -(run.score or 0))[:_WITNESSES]),
        ]

    def doubted(self, witnesses: Sequence["Errors"]) -> list[tuple[int, int, float]]:
        """The labels that every witness gets wholly wrong, as (image, class, presence), with the surest first."""
        presence = np.mean([each.scores.counts.presence for each in witnesses], axis=0)
        sureness = np.where(self.kinds == FALSE_ALARM, presence, 1 - presence)
        places = np.argwhere(np.all([each.wrong for each in witnesses], axis=0)).tolist()
        return [
            (row, label, presence[row, label]) for row, label in sorted(places, key=lambda at: -sureness[at[0], at[1]])
        ]

    def doubts(self, doubted: Sequence[tuple[int, int, float]], who: str) -> ErrorSection:
        catalog = self.scores.catalog
        rows = [
            [
                catalog.ids[row],
                catalog.classes[label],
                "present" if catalog.presence[row, label] else "absent",
                f"{presence:.2f}",
            ]
            for row, label, presence in doubted[:SHOWN]
        ]
        part = (
            f"the {SHOWN} surest of {len(doubted):,}" if len(doubted) > SHOWN else f"{len(doubted):,}, the surest first"
        )
        title = f"Masks that {who} finds absent or present against their labels: {part}"
        return ErrorSection(title, [self.noun, "class", "labelled", "predicted presence"], rows, 3)

    def sections(self, doubts: ErrorSection | None = None) -> list[ErrorSection]:
        if not doubts:
            witnesses = self.witnesses()
            who = f"each of {len(witnesses)} runs" if len(witnesses) > 1 else "this run"
            doubts = self.doubts(self.doubted(witnesses), who)
        found = self.by_class(), self.by_size(), self.confusions(), self.worst_images(), doubts
        return [section for section in found if section.rows]

    def overview(self) -> list[ErrorSection]:
        """The sections that a report's gallery does not show better."""
        several = len(self.scores.catalog.classes) > 1
        found = [self.by_class(), self.by_size(), self.confusions()] if several else [self.by_size()]
        return [section for section in found if section.rows]

    def rows(self) -> list[dict[str, Any]]:
        """A row for each held-out image and class."""
        scores = self.scores
        own = scores_or_nan(scores.metric, scores.points[:, :, None])
        return [
            {
                "image": scores.catalog.ids[row],
                "class": scores.catalog.classes[label],
                "fold": int(scores.folds[row]),
                "kind": KINDS[self.kinds[row, label]] if self.lost[row, label] else "right",
                "score": None if np.isnan(own[row, label]) else float(own[row, label]),
                "lost": float(self.lost[row, label]),
                "true_area": int(scores.areas.true[row, label]),
                "predicted_area": int(scores.areas.predicted[row, label]),
                "overlap": int(scores.areas.overlap[row, label]),
                "presence": float(scores.counts.presence[row, label]),
            }
            for row, label in np.ndindex(self.lost.shape)
        ]


def paired(run: Run, other: Run) -> tuple[Errors, Errors]:
    """Two runs' errors on the folds that they share."""
    check_comparable([run, other])
    folds = shared_folds([each.scored().scored_folds for each in (run, other)])
    return Errors.of(run, folds), Errors.of(other, folds)


def changes(ours: Errors, theirs: Errors) -> ErrorSection:
    """What the other run fixed and broke. The gains add up to its score minus this one's."""
    gain = ours.lost - theirs.lost
    absent = ours.kinds == FALSE_ALARM
    same = ours.wrong == theirs.wrong
    groups = {
        "fixed: it finds a missed mask": ours.wrong & ~theirs.wrong & ~absent,
        "fixed: it drops a false alarm": ours.wrong & ~theirs.wrong & absent,
        "fixed: a better shape": same & (gain > 0),
        "broke: it misses a mask": theirs.wrong & ~ours.wrong & ~absent,
        "broke: a new false alarm": theirs.wrong & ~ours.wrong & absent,
        "broke: a worse shape": same & (gain < 0),
        "all": gain != 0,
    }
    rows = [[name, f"{chosen.sum():,}", f"{gain[chosen].sum():+.4f}"] for name, chosen in groups.items()]
    title = f"What {theirs.run.name or theirs.run.path.name} ({theirs.scores.score:.4f}) fixed and broke"
    return ErrorSection(title, ["change", "masks", "score"], rows)
