"""The one command that is most likely to help after a run, chosen from its result."""

import math
import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cloudseg.comparison.errors import Errors
from cloudseg.config.overrides import key_of
from cloudseg.config.presets import beside_auto
from cloudseg.data.files.locate import KAGGLE_INPUT
from cloudseg.data.finding.layout import Layout
from cloudseg.geometry.resize import show_size
from cloudseg.runs.fold_folder import LogRow
from cloudseg.runs.names import resolved
from cloudseg.runs.run import Run
from cloudseg.scoring.metrics import score_of
from cloudseg.system.errors import CloudsegError, counted, some
from cloudseg.system.files import is_whole

_NEAR_CEILING = 0.5
"""A run is near its ceiling if its size alone costs this share of what it loses."""
_LARGER = 1.5
_RISING = 0.003
_FALLING = 0.1
_FEW_STEPS = 100
_RISEN = 1.25
_BY_HEART = 0.3
"""The last loss, as a share of the first."""
_MUCH_OF_THE_LOSS = 0.25
_FEW_EXAMPLES = 20
_MANY_PASSES = 60
"""After so many passes over its images, a falling training loss says little about the held-out score."""
_SUSPECT_SHARE = 0.02
_WIDE_ERROR = 0.01


class NextStep(NamedTuple):
    reason: str
    command: str


def next_step(errors: Errors, typed: Sequence[str]) -> NextStep:
    """`typed` are the overrides of the command that trained the run."""

    def command(name: str, *changes: str) -> str:
        """That command with some changes. A new run must not take this one's name."""
        replaced = {"name", *map(key_of, changes)}
        return shlex.join(["cloudseg", name, *(each for each in typed if key_of(each) not in replaced), *changes])

    rules = (
        _too_few_steps,
        _nothing_learned,
        _near_the_ceiling,
        _never_predicted,
        _suspect_labels,
        _still_rising,
        _one_fold,
    )
    found = (rule(errors, command) for rule in rules)
    return next(filter(None, found), None) or to_predict(errors.run, "To use the model:")


def _as_typed(run: Run) -> str:
    """Its name, if a command would find it by that, and else its path."""
    with suppress(CloudsegError):
        if run.name and not run.name.startswith("-") and resolved(Path(run.name)).resolve() == run.path.resolve():
            return run.name
    return str(run.path)


def to_predict(run: Run, reason: str) -> NextStep:
    return NextStep(
        reason,
        shlex.join(["cloudseg", "predict", _as_typed(run), "--images", "FOLDER", "--out", "predicted", "--overlay"]),
    )


def to_submit(run: Run, layout: Layout) -> NextStep | None:
    """Kaggle's own command, if the data is a competition's. One that has no preset is named by where it is mounted."""
    if not (run.submission.exists() and layout.has_test_images and (layout.sample or layout.data.kaggle)):
        return None
    mounted = re.match(rf"{KAGGLE_INPUT}/(?:competitions/|(?!datasets/))([^/]+)", layout.root.as_posix())
    competition = layout.data.kaggle or (mounted[1] if mounted else "COMPETITION")
    score = "" if run.score is None else f": held-out {run.metric.name} {run.score:.4f}"
    message = f"--message={run.name or run.path.name}{score}"
    command = shlex.join(["kaggle", "competitions", "submit", competition, "-f", str(run.submission), message])
    return NextStep("To submit it, unless the competition takes only notebooks:", command)


def _log_of(run: Run) -> list[LogRow]:
    fold = run.folder.fold(run.scored_folds[0])
    return fold.read_log() if is_whole(fold.read_log) else []


def _for_longer(run: Run, why: str, command: Callable[..., str]) -> NextStep:
    trainer = run.config.trainer
    minutes = trainer.max_minutes if trainer.epochs == "auto" else None
    longer = f"trainer.max_minutes={3 * minutes:g}" if minutes else f"trainer.epochs={2 * len(_log_of(run))}"
    return NextStep(f"{why} Train for longer:", command("train", longer))


def _too_few_steps(errors: Errors, command: Callable[..., str]) -> NextStep | None:
    """A run that has hardly begun says nothing of its labels or its size."""
    run, log = errors.run, _log_of(errors.run)
    if not log or (steps := int(log[-1]["step"]) + run.config.trainer.head_start) >= _FEW_STEPS:
        return None
    if run.config.trainer.epochs == "auto":
        return _for_longer(run, f"Only {counted(steps, 'step')} fitted in the time.", command)
    if errors.scores.score <= errors.scores.empty_score:
        return _for_longer(run, f"The model has learned nothing in its {counted(steps, 'step')}.", command)
    return None


def _nothing_learned(errors: Errors, command: Callable[..., str]) -> NextStep | None:
    if errors.scores.score > errors.scores.empty_score:
        return None
    by_epoch = np.array([row["loss"] for row in _log_of(errors.run)])
    losses = [part.mean() for part in np.array_split(by_epoch, 4) if len(part)]  # One short epoch's loss is noisy.
    if losses and losses[-1] > _RISEN * min(losses):
        lower = f"trainer.lr={errors.run.config.trainer.lr / 4:.2g}"
        return NextStep("The loss rose again, so the rate is too high:", command("train", lower))
    is_by_heart = losses and losses[-1] < _BY_HEART * losses[0]
    learned = f"its training {errors.noun}s by heart, and nothing that holds for others" if is_by_heart else "nothing"
    settings = [own for each in shlex.split(command("inspect")) for own in _without_a_plan(each)]
    return NextStep(
        f"The model has learned {learned}. See whether the labels lie on their images:", shlex.join(settings)
    )


def _without_a_plan(setting: str) -> list[str]:
    """Under an experiment that is planned, `inspect` would show the plan and not the data."""
    beside = beside_auto(setting.partition("=")[2]) if key_of(setting) == "experiment" else None
    if beside is None:
        return [setting]
    return [f"data={beside['data']}"] if "data" in beside else []


def _never_predicted(errors: Errors, command: Callable[..., str]) -> NextStep | None:
    never, catalog = errors.scores.never_predicted, errors.run.catalog
    cost = errors.lost[:, never].sum()
    if not never.any() or cost < _MUCH_OF_THE_LOSS * errors.lost.sum():
        return None
    examples = int(np.median(catalog.presence[:, never].sum(axis=0)))
    what = f"Never predicting {some(compress(catalog.classes, never), 3)} costs {cost:.4f}."
    if examples < _FEW_EXAMPLES:
        reason = f"{what} Such a class is in only about {counted(examples, errors.noun)}, so add more of them:"
        return NextStep(reason, command("train", "data.extra=FOLDER"))
    if errors.run.config.loss.class_weights or len(catalog.classes) == 1:
        return None
    reason = f"{what} Such a class has too few pixels to count in the loss. Give it more weight:"
    return NextStep(reason, command("train", "loss.class_weights=balanced"))


def _near_the_ceiling(errors: Errors, command: Callable[..., str]) -> NextStep | None:
    run, perfect = errors.run, errors.scores.metric.perfect
    if errors.ceiling is None or perfect - errors.ceiling < _NEAR_CEILING * (perfect - errors.scores.score):
        return None
    tier, size = run.tier, run.catalog.entries[0].size
    if tier.size:
        step = 14 if "dinov2" in run.config.backbone.name else 16
        larger = show_size([math.ceil(min(_LARGER * ours, own) / step) * step for ours, own in zip(tier.size, size)])
    else:
        larger = f"{_LARGER * tier.scale:.2g}x" if tier.scale and _LARGER * tier.scale < 0.9 else "native"
    reason = f"At {tier.resize} even a perfect model would score {errors.ceiling:.4f}. A larger size has more room:"
    return NextStep(reason, command("train", f"resize={larger}"))


def _suspect_labels(errors: Errors, command: Callable[..., str]) -> NextStep | None:
    """A good model that is sure, and wholly wrong, on some images. A hard image would leave it unsure."""
    scores = errors.scores
    by_image, brier = scores.metric.score(scores.points), scores.counts.brier
    with_mask = by_image[scores.catalog.has_mask].tolist() or [0]  # An empty image is right under any lazy model.
    if scores.metric.perfect != 1 or np.median(with_mask) < 0.7 or np.isnan(brier).any():
        return None
    usual = np.median(brier[(scores.areas.true + scores.areas.predicted).any(axis=1)].tolist() or [1])
    count = int(((by_image < 0.3 * np.median(by_image)) & (brier > 4 * usual)).sum())
    if count < max(2, _SUSPECT_SHARE * len(by_image)):
        return None
    reason = f"On {counted(count, errors.noun)} the model is sure, and disagrees with the label. Look at those:"
    return NextStep(reason, shlex.join(["cloudseg", "errors", _as_typed(errors.run), "--labels"]))


def _still_rising(errors: Errors, command: Callable[..., str]) -> NextStep | None:
    run, trainer, scores, log = errors.run, errors.run.config.trainer, errors.scores, _log_of(errors.run)
    scored = [row["score"] for row in log if row["score"] is not None]
    plain = score_of(scores.metric, scores.plain_points)
    if log and scores.empty_score <= plain < (scores.empty_score + scores.score) / 2 - _WIDE_ERROR:
        why: str | None = f"The model is not yet sure of what it finds: with nothing tuned it scores {plain:.4f}."
    elif len(scored) >= 4:
        earlier, later = np.array_split(scored[len(scored) // 2 :], 2)
        why = "The score was still rising at the end." if later.max() - earlier.max() > _RISING else None
    else:  # Only the training loss can tell.
        losses = [row["loss"] for row in log]
        passes = (
            log[-1]["step"] * trainer.batch_size / len(run.catalog) if log and run.config.tiles.mode == "none" else 0
        )
        halfway = (len(losses) - 1) // 2
        is_falling = len(losses) < 4 or np.mean(losses[-len(losses) // 5 :]) < (1 - _FALLING) * losses[halfway]
        why = "The loss was still falling at the end." if log and is_falling and passes < _MANY_PASSES else None
    return _for_longer(run, why, command) if why else None


def _one_fold(errors: Errors, command: Callable[..., str]) -> NextStep | None:
    run = errors.run
    if run.config.data.validation or run.config.fold == "all" or errors.scores.standard_error < _WIDE_ERROR:
        return None
    minutes = run.config.trainer.max_minutes
    longer = [f"trainer.max_minutes={run.fold_count * minutes:g}"] if minutes else []
    return NextStep(
        "One fold's score is uncertain. All of them give a surer one, and a better model:",
        command("train", "fold=all", *longer),
    )
