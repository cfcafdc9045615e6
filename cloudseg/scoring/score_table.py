"""What is printed of a run's or a blend's scores: a headline, a table of the classes, and what its columns mean."""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.config.overrides import list_setting
from cloudseg.scoring.bootstrap import bootstrap
from cloudseg.scoring.metrics import Areas, class_scores, partial_note, show_score
from cloudseg.scoring.scores import Scores
from cloudseg.scoring.summary import ScoreSet, Summary
from cloudseg.system.console import table
from cloudseg.system.errors import counted, some, warn

RATIOS = ("precision", "recall", "IoU")
_FORMATS = {"min_area": ".2%", "min_pixels": "d", "fill_holes": "d"}
_MEANINGS = {
    "gate": "A gate drops a class's whole mask where the model is less sure than that of its presence.",
    "min_area": "A mask that covers less of its image than the min area is dropped.",
}
"""The parts of a rule that are shown only where they are in use."""
_CHOICES = {
    "min_part": "A part of a mask is dropped if its area is under the min part, as a share of the largest part's.",
    "min_confidence": "An object is dropped if its confidence is under the min confidence.",
    "balance": "A balance above 0 favours rare classes, where the model wavers between two.",
}
_STRAY_SHARE = 0.01


def pixel_ratios(areas: Areas) -> np.ndarray:
    """(classes, 3): `RATIOS` over the pixels of all the images. 0 of 0 is NaN."""
    overlap, predicted, true = (each.sum(axis=0) for each in areas)
    with np.errstate(invalid="ignore"):
        return np.asarray(overlap / np.array([predicted, true, predicted + true - overlap])).T


def class_table(scores: Scores) -> tuple[list[str], list[list[str]]]:
    """The header and the rows: each class's score, and the ratios of its pixels."""
    rows = zip(scores.catalog.classes, class_scores(scores.metric, scores.points), pixel_ratios(scores.areas).tolist())
    return ["class", scores.metric.name, *RATIOS], [[name, *map(show_score, [own, *rest])] for name, own, rest in rows]


def headline(score: float, scores: Scores, size: str, split: str | None) -> str:
    """`split` is `data.validation`, if a fixed split was held out in place of folds."""
    images, folds = counted(len(scores.folds), scores.catalog.noun), np.unique(scores.folds).tolist()
    if len(scores.unit_totals) > 1:
        low, high = bootstrap(scores.metric, scores.unit_totals[None])
        spread = f"95% interval {low:.4f} to {high:.4f}"
    else:
        spread = "no interval: one image or group shows no spread"
    kind = "Validation" if split else "Out-of-fold"
    where = f"fold{'s' if len(folds) > 1 else ''} {', '.join(map(str, folds))}"
    where = f"the split '{split}'" if split else where if len(folds) <= 5 else f"{len(folds)} folds"
    line = f"{kind} {scores.metric.name} {score:.4f} ({spread}) on {images} of {where}, at {size} size"
    if scores.absent:
        line += f"; partial, without {some(scores.absent, 3)}"
    if unrelated := scores.unrelated:
        rest = counted(unrelated["images"], scores.catalog.noun)
        own = (
            f"{unrelated['score']:.4f} on the {rest} with no" if unrelated["images"] else "flattered, since each has a"
        )
        line += f"; {own} relative in training"
    return line


def _of_a_stray_background(summary: Summary, scores: Scores) -> list[str]:
    """Where classes cover nearly every pixel, the rest is more often left unlabelled than meant as a class."""
    classes, true = list(summary.by_class), scores.areas.true.sum(axis=0)
    if not scores.catalog.target.task.exclusive or BACKGROUND not in classes:
        return []
    share = true[classes.index(BACKGROUND)] / max(true.sum(), 1)
    if not 0 < share < _STRAY_SHARE or math.isnan(summary.by_class[BACKGROUND].score):
        return []
    values = [value for value, name in scores.catalog.legend.items() if name == BACKGROUND]
    cure = f" If those pixels were just left unlabelled, add {list_setting('data.ignore', values)}." if values else ""
    return [f"The background has only {share:.2%} of the pixels, yet it counts as a class.{cure}"]


def show_scores(summary: Summary, scores: Scores, split: str | None, caveats: Sequence[str] = ()) -> str:
    def cells(own: ScoreSet) -> list[str]:
        return [show_score(each) for each in (own.score, own.score_plain, own.score_empty)]

    family, noun = summary.rule.family, scores.catalog.noun
    rules = summary.rule.to_dict(list(summary.by_class))["classes"]
    used = [key for key in _MEANINGS if any(rule[key] for rule in rules.values())]
    shown = [*family.candidates[0], *used]
    rows = [
        [
            name,
            *cells(summary.by_class[name]),
            *map(show_score, ratios),
            *(format(rule[key], _FORMATS.get(key, ".2f")) for key in shown),
        ]
        for (name, rule), ratios in zip(rules.items(), pixel_ratios(scores.areas).tolist())
        if not (name == BACKGROUND and math.isnan(summary.by_class[name].score))
    ]
    rule_columns = [key.replace("_", " ") for key in shown]
    header = ["class", scores.metric.name, family.plain_name, "all empty", *RATIOS, *rule_columns]
    total = [["all", *cells(summary.overall), *[""] * (len(RATIOS) + len(shown))]] if len(rows) > 1 else []
    lines = [
        headline(summary.score, scores, summary.scoring_size, split),
        table(header, [*rows, *total]),
        f"Each {noun} is scored by a model that did not train on it, with the {', '.join(rule_columns)} "
        f"tuned on other {noun}s.",
        f"'{family.plain_name}' is the score with nothing tuned, and 'all empty' is that of predicting nothing.",
        *(words for key, words in (_CHOICES | _MEANINGS).items() if key in shown),
        *_of_a_stray_background(summary, scores),
        *caveats,
    ]
    if scores.absent:
        warn(partial_note(scores.absent, noun))
    if summary.overall.score_empty == 1:
        lines.append("These images have no masks, so the score says little. Use fewer folds, or fold=all.")
    elif summary.score <= summary.overall.score_empty:
        lines.append("This has failed: it is no better than predicting nothing.")
    elif never := list(compress(scores.catalog.classes, scores.never_predicted)):
        lines.append(
            f"Never predicted, though held-out {noun}s have {'them' if never[1:] else 'it'}: {some(never, 8)}."
        )
    return "\n".join(lines)
