"""The contract of a Metric: every score, from the rule's to the report's, is that metric of the masks themselves."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import cloudseg
from cloudseg.blending.ensemble import Ensemble
from cloudseg.geometry.numbered import Numbered
from cloudseg.geometry.objects import Objects
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.matching import Matches
from cloudseg.scoring.metrics import METRICS, metric_named, object_points, ranked_together, score_of
from cloudseg.scoring.rule import Rule, fit
from cloudseg.tasks.multilabel.rule import Thresholds
from tests.helpers import same_weights
from tests.scoring.by_hand import BY_HAND, by_hand, mean_dice, of_objects, sets_in


def test_every_built_in_metric_is_under_the_contract():
    """Those by volume have theirs in tests/volumes/."""
    assert {name for name, each in METRICS.items() if not each.by_volume} <= set(BY_HAND)


@pytest.mark.parametrize("name", BY_HAND)
@pytest.mark.parametrize("seed", range(5))
def test_every_rule_is_scored_as_its_masks_would_be(name, seed):
    random = np.random.default_rng(seed)
    smooth = ndimage.gaussian_filter(random.normal(size=(2, 6, 2, 12, 16)), (0, 0, 0, 1.5, 1.5))
    true = (smooth[0] > 0.12) & (random.random((6, 2, 1, 1)) < 0.7)
    maps = (128 + 400 * (smooth[0] + 0.25 * smooth[1] - 0.15)).clip(0, 255).astype(np.uint8)
    evidence = [Evidence(each, random.random(2)) for each in maps]
    metric = metric_named(name)

    def counted(row):
        objects = [Objects.in_labels(ndimage.label(mask)[0]) for mask in true[row]] if metric.by_objects else None
        return ThresholdCounts.of(
            row, evidence[row], Truth(true[row].view(np.uint8), None, objects), metric, Thresholds()
        )

    counts = ThresholdCounts.join(list(map(counted, range(6))))
    assert score_of(metric, counts.points_without_rule) == pytest.approx(by_hand(name, maps > 127, true, maps))
    assert score_of(metric, counts.empty_points(metric)) == pytest.approx(by_hand(name, true & False, true, maps))
    for rule in (
        fit(counts, metric, Thresholds()),
        Rule(random.integers(14, size=2), random.random(2), random.random(2) / 9, Thresholds()),
    ):
        masks = np.stack(list(map(rule.masks, evidence)))
        points = ranked_together(rule.points(counts, metric), rule.ranked(counts))
        assert score_of(metric, points) == pytest.approx(by_hand(name, masks, true, maps))


ABC = "a,1 3\nb,\nc,1 2", "a,1 4\nb,\nc,"
D = "d,1 3\nd,7 2\nd,11 1", "d,1 4\nd,7 2"


@pytest.mark.parametrize(
    ("name", "tables", "wanted"),
    [
        ("dice", ABC, "0.6190"),
        ("dice:skip_empty", ABC, "0.4286"),
        ("global_dice", ABC, "0.6667"),
        ("iou", ABC, "0.5000"),
        ("fbeta", ABC, "0.6250"),
        ("fbeta:0.5", ("a,1 3", "a,1 4"), "0.9375"),
        ("iou_thresholds", ABC, "0.5000"),
        ("iou_thresholds", ("a,1 3\nb,1 1", "a,1 5\nb,1 2"), "0.1000"),
        ("object_ap", D, "0.4583"),
        ("object_f2", D, "0.6818"),
        ("object_f2", ABC, "0.5000"),
        ("panoptic", D, "0.7000"),
        ("matched_f1", D, "0.6190"),
    ],
)
def test_worked_examples(name, tables, wanted, command):
    for file, rows in zip(("ours.csv", "true.csv"), tables):
        Path(file).write_text(f"ImageId,EncodedPixels\n{rows}\n")
    assert command("score", "ours.csv", "true.csv", "--metric", name).strip() == wanted


@pytest.mark.parametrize("name", ["object_ap", "object_f2"])
@pytest.mark.parametrize("seed", range(20))
def test_matching_with_true_objects_that_overlap(name, seed):
    random = np.random.default_rng(seed)
    labels = np.sort(random.integers(0, 6, 80)).reshape(8, 10)
    true = [set(range(max(0, min(each) + random.integers(-3, 3)), max(each) + 1)) for each in sets_in(labels)[1:]]
    true += [set(random.choice(80, 9).tolist())]
    points = object_points(
        metric_named(name),
        Matches.of(Numbered(labels, np.ones(6)), Objects.of(np.array(sorted(each), int) for each in true)),
    )
    assert points.tolist() == pytest.approx([of_objects(name, sets_in(labels), true), 1])


@pytest.mark.parametrize("name", ["dice", "iou", "object_ap", "mask_ap"])
@pytest.mark.sampled(2)
def test_a_run_is_scored_and_compared_by_its_metric(name, tiny, capsys):
    tiny = [*tiny, "data.submission_size=64x96"]
    runs = [
        cloudseg.train(*tiny, "trainer.epochs=8", "fold=all", f"metric={name}", f"trainer.lr={lr}")
        for lr in (0.02, 0.05)
    ]
    run, ensemble = runs[0], Ensemble(runs[:1])
    scores = ensemble.scores
    evidence = [ensemble.out_of_fold(row) for row in range(18)]
    true = np.stack([ensemble.truth(row).masks for row in range(18)]).astype(bool)
    masks = np.stack([scores.part_rules[fold].masks(each) for fold, each in zip(run.folds, evidence)])
    plain = np.stack([each.maps > 127 for each in evidence])
    maps = np.stack([each.maps for each in evidence])
    assert run.score == pytest.approx(by_hand(name, masks, true, maps))
    assert run.dice == pytest.approx(mean_dice(masks, true))
    held_out = run.folds == 1
    logged = run.folder.fold(1).read_log()[-1]["score"]
    assert logged == pytest.approx(by_hand(name, plain[held_out], true[held_out], maps[held_out]))

    fitted, unfitted = (
        np.stack(list(map(rule.masks, evidence))) for rule in (ensemble.rule, Rule.plain(4, Thresholds()))
    )
    assert by_hand(name, fitted, true, maps) >= by_hand(name, unfitted, true, maps)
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
