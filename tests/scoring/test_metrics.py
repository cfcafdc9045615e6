"""The contract of a Metric: every score, from the rule's to the report's, is that metric of the masks themselves."""

from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.runs.ensemble import Ensemble
from cloudseg.scoring.metrics import METRICS, Areas, metric_named, points_of, score_of
from cloudseg.scoring.rule import Rule
from tests.helpers import noise, same_weights, slow_dice


def mean_dice(predicted, true):
    return np.mean([slow_dice(a, b) for image in zip(predicted, true) for a, b in zip(*image)])


def pooled_iou(predicted, true):
    return np.mean((predicted & true).sum((0, 2, 3)) / (predicted | true).sum((0, 2, 3)))


BY_HAND = {"dice": mean_dice, "tests.plugins.PooledIoU": pooled_iou}


def test_every_built_in_metric_is_under_the_contract():
    assert set(METRICS) <= set(BY_HAND)


@pytest.mark.parametrize("name", BY_HAND)
def test_counts_give_the_metric_of_the_masks(name):
    predicted, true = (np.stack([noise((3, 8), seed + n, 9) > 150 for n in range(5)]) for seed in (0, 9))
    predicted[0] = true[:2] = False
    metric = metric_named(name)
    points = np.stack([points_of(metric, Areas.of(*pair)) for pair in zip(predicted, true)])
    assert score_of(metric, points) == pytest.approx(BY_HAND[name](predicted, true))


@pytest.mark.parametrize("name", BY_HAND)
def test_a_run_is_scored_and_compared_by_its_metric(name, tiny, capsys):
    runs = [
        cloudseg.train(*tiny, "trainer.epochs=8", "fold=all", f"metric={name}", f"trainer.lr={lr}")
        for lr in (0.02, 0.05)
    ]
    run, ensemble = runs[0], Ensemble(runs[:1])
    scores = ensemble.scores
    evidence = [ensemble.out_of_fold(row) for row in range(18)]
    true = np.stack([ensemble.truth(row) for row in range(18)]).astype(bool)
    masks = np.stack([scores.part_rules[fold].masks(each) for fold, each in zip(run.folds, evidence)])
    plain = np.stack([each.maps > 127 for each in evidence])
    assert run.score == pytest.approx(BY_HAND[name](masks, true))
    assert run.dice == pytest.approx(mean_dice(masks, true))
    held_out = run.folds == 1
    assert run.fold(1).read_log()[-1]["score"] == pytest.approx(BY_HAND[name](plain[held_out], true[held_out]))

    fitted, unfitted = (np.stack(list(map(rule.masks, evidence))) for rule in (ensemble.rule, Rule.plain(4)))
    assert BY_HAND[name](fitted, true) >= BY_HAND[name](unfitted, true)
    comparison = cloudseg.compare(runs)
    comparison.write_report("report.html")
    assert comparison.table.score.tolist() == pytest.approx([each.score for each in runs])
    assert f"{run.metric.name} against minutes" in Path("report.html").read_text()
    assert f"Out-of-fold {run.metric.name} {run.score:.4f}" in capsys.readouterr().out


def test_another_metric_reuses_the_weights_and_is_not_compared_with_dice(tiny, capsys):
    runs = cloudseg.train(*tiny), cloudseg.train(*tiny, "metric=tests.plugins.PooledIoU")
    assert same_weights(*runs) and capsys.readouterr().out.count("epoch 1/2") == 1
    with pytest.raises(cloudseg.CloudsegError, match="their metrics differ"):
        cloudseg.compare(runs)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("metric=dise", "Did you mean 'dice'"),
        ("metric=tests.plugins.Tiny", "must be a subclass of cloudseg.Metric"),
        ("metric=cloudseg.Metric", "must define count"),
        ("downsample=tests.plugins.WrongShape", r"must return uint8 \(32, 48, 3\); got uint8 \(48, 32, 3\)"),
    ],
)
def test_a_faulty_extension_is_refused_before_training(setting, cause, tiny):
    with pytest.raises(cloudseg.CloudsegError, match=cause):
        cloudseg.train(*tiny, setting)
    assert not Path("runs").exists()
