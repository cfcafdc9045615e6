"""The report's charts, as SVG."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cloudseg.comparison.analysis import Analysis
from cloudseg.comparison.by_case import COUNTS, SIZES, ByCase
from cloudseg.system.notebook import data_uri

ARM_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
_STYLE: Any = {"axes.spines.top": False, "axes.spines.right": False, "font.size": 10, "text.parse_math": False}


def arm_colour(index: int) -> str:
    return ARM_COLOURS[index % len(ARM_COLOURS)]


def arm_letter(index: int) -> str:
    """The letter that stands for an arm in charts, since its name can be too long for an axis."""
    return chr(ord("A") + index % 26) + (str(index // 26) if index >= 26 else "")


def render(draw: Callable[[Axes, Any], None], shown: Any) -> str:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(
            figsize=(4.8, max(3.1, 0.16 * len(shown.arms)) if draw in (forest, frontier) else 3.1),
            layout="constrained",
        )
        draw(figure.add_subplot(), shown)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return data_uri(svg.getvalue(), "svg+xml")


def agreements(cases: ByCase) -> list[tuple[str, str]]:
    """The charts of what was predicted against what is true, each with its caption."""
    shown = [("size", cases.unit, SIZES[:2]), ("number of objects", "objects", COUNTS)]
    return [
        (render(partial(_agreement, unit, columns), cases), f"Each mask's predicted {what} against its true one")
        for what, unit, columns in shown
        if columns[0] in cases.columns
    ]


def _agreement(unit: str, columns: Sequence[str], axes: Axes, cases: ByCase) -> None:
    true, predicted = (cases.columns[each].T for each in columns)
    drawn = [
        axes.plot(ours, theirs, "o", color=arm_colour(label), markersize=4, alpha=0.7, rasterized=true.size > 2000)[0]
        for label, (ours, theirs) in enumerate(zip(true, predicted))
    ]
    axes.axline((0, 0), slope=1, color="#888", linewidth=1)
    axes.set(xlabel=f"true ({unit})", ylabel=f"predicted ({unit})")
    if 1 < len(drawn) <= len(ARM_COLOURS):
        axes.legend(drawn, cases.classes, frameon=False)


def forest(axes: Axes, analysis: Analysis) -> None:
    """Draw each arm's difference from the baseline, with its intervals."""
    axes.axvspan(-analysis.margin, analysis.margin, color="#e9edf2")
    axes.axvline(0, color="#888", linewidth=1)
    for place, index in enumerate(analysis.order):
        row = analysis.rows[index]
        if row["low"] is not None:
            axes.hlines(place, row["low"], row["high"], color=arm_colour(index), linewidth=3)
        if row["bootstrap_low"] is not None:
            axes.hlines(place + 0.18, row["bootstrap_low"], row["bootstrap_high"], color="#777", linewidth=1)
        axes.plot(row["difference"], place, "o", color=arm_colour(index), markersize=8)
    count = len(analysis.rows)
    axes.set_yticks(range(count), [arm_letter(index) for index in analysis.order])
    axes.set(ylim=(count - 0.4, -0.6), xlabel=f"{analysis.metric.name} minus the baseline's")
    axes.xaxis.set_major_locator(MaxNLocator(5))


def efficient(minutes: list[float], scores: list[float]) -> list[int]:
    """The arms that no cheaper arm matches, cheapest first."""
    front: list[int] = []
    for index in sorted(range(len(scores)), key=lambda index: (minutes[index], -scores[index])):
        if not front or scores[index] > scores[front[-1]]:
            front.append(index)
    return front


def frontier(axes: Axes, analysis: Analysis) -> None:
    """Draw each arm's score against its time."""
    timed = [index for index, arm in enumerate(analysis.arms) if arm.minutes is not None]
    if not timed:
        return
    minutes = [analysis.arms[index].minutes or 0 for index in timed]
    scores = [analysis.arms[index].score for index in timed]
    front = efficient(minutes, scores)
    end = 1.2 * max(minutes)
    steps = [minutes[index] for index in front] + [end], [scores[index] for index in [*front, front[-1]]]
    axes.step(*steps, where="post", color="#888", linewidth=1, linestyle="--")
    for index, place in zip(timed, zip(minutes, scores)):
        axes.plot(*place, "o", color=arm_colour(index), markersize=8)
        if not analysis.many or timed.index(index) in front:
            axes.annotate(arm_letter(index), place, xytext=(6, 5), textcoords="offset points")
    room = max(0.2 * np.ptp(scores), analysis.margin)
    axes.set(xlabel="minutes to prepare and train", ylabel=analysis.metric.name, xlim=(0, end))
    axes.set_ylim(min(scores) - room, max(scores) + room)


def _sharp_finish(analysis: Analysis) -> int | None:
    """The first epoch without a warp, counted from 1, if all the arms have the same."""
    firsts = set()
    for run in (arm.run for arm in analysis.arms):
        config = run.config
        warps = not config.backbone.stored and (config.augment.shift or config.augment.scale or config.augment.rotate)
        trainer = config.with_epochs(run.folder.epochs or 1).trainer
        firsts.add(next((epoch + 1 for epoch in range(trainer.epoch_count) if warps and trainer.is_sharp(epoch)), None))
    return firsts.pop() if len(firsts) == 1 else None


def curves(column: str, label: str) -> Callable[[Axes, Analysis], None]:
    def draw(axes: Axes, analysis: Analysis) -> None:
        for index, arm in enumerate(analysis.arms):
            if not arm.logs:
                continue
            # Seeds that were trained by separate commands with trainer.epochs=auto can differ in length.
            values = np.array([[row[column] for row in epoch] for epoch in zip(*arm.logs)], float).T
            known = ~np.isnan(values).any(axis=0)
            epochs = np.flatnonzero(known) + 1
            values = values[:, known]
            axes.plot(epochs, values.mean(axis=0), ".-", color=arm_colour(index), label=arm_letter(index))
            axes.fill_between(epochs, values.min(axis=0), values.max(axis=0), color=arm_colour(index), alpha=0.12, lw=0)
        if first := _sharp_finish(analysis):
            axes.axvspan(first - 0.5, (analysis.arms[0].run.folder.epochs or 0) + 0.3, color="#e9edf2", zorder=0)
            axes.annotate(
                "sharp finish", (first - 0.5, 0.02), xycoords=axes.get_xaxis_transform(), color="#5a6675", size=8
            )
        axes.set(xlabel="epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if 1 < len(axes.lines) <= len(ARM_COLOURS) * 2:
            axes.legend(frameon=False, ncols=4)

    return draw
