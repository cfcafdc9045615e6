"""What every task has to do, without any training."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from cloudseg.config.schema import OBJECT_METRICS, Config, RuleConfig
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.entry import Entry
from cloudseg.data.cases.packed import unpack
from cloudseg.data.formats.reading import Reading
from cloudseg.geometry import rle
from cloudseg.geometry.objects import Objects
from cloudseg.inference.measuring import Wanted, measure, objects_in_image
from cloudseg.runs.saved import SavedMember, SavedModel
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.family_choice import family_for
from cloudseg.scoring.metrics import DICE, METRICS, metric_named
from cloudseg.scoring.rule import Decision, Rule
from cloudseg.scoring.scorer import CaseScore, overall_score
from cloudseg.submission.rows import encoded
from cloudseg.tasks import TASKS
from cloudseg.tasks.multilabel.rule import Thresholds


def model_of(task, by_objects=False):
    catalog = Catalog([Entry("a", (1, 4), "", (1, 4))], Target.of(task, "ab"))
    member = SavedMember(Path(), Config(task=task), Reading(), [], [], Path(), {})
    return SavedModel.of(catalog, [member], Rule.plain(2, family_for(catalog)), by_objects)


def evidence_for(task):
    """Nothing of the first class, and two objects of the second side by side. Only cores tell those apart."""
    maps = np.uint8([[[0, 0, 0, 0, 0]], [[0, 255, 255, 255, 255]], [[0, 255, 0, 255, 255]]])
    return Evidence(maps[: Target.of(task, "ab").outputs], np.ones(3))


@pytest.mark.parametrize(("task", "outputs"), [("multilabel", 2), ("multiclass", 2), ("instances", 3)])
def test_outputs_and_planes(task, outputs):
    target = Target.of(task, "ab", ignores=True)
    assert (target.task.name, target.outputs, target.planes) == (task, outputs, outputs + 1)


@pytest.mark.parametrize(
    ("task", "rows", "planes"),
    [
        ("multilabel", [[], ["2 4"]], [[0, 0, 0, 0, 0], [0, 255, 255, 255, 255]]),
        ("multiclass", [["1 1"], ["2 4"]], [[0, 1, 1, 1, 1]]),
        ("instances", [[], ["2 2", "4 2"]], [[0, 0, 0, 0, 0], [0, 1, 1, 2, 2]]),
    ],
)
def test_rows_and_planes_of_a_prediction(task, rows, planes):
    model, evidence = model_of(task), evidence_for(task)
    found = encoded(model.target, Decision(model.rule, evidence), "columns")
    assert [[rle.to_text(unpack(part)) for part in each.parts] for each in found] == rows
    layout = model.target.task.planes(model)
    assert [plane[0].tolist() for plane in layout.draw(evidence, layout.plain_values(255))] == planes


@pytest.mark.parametrize("task", TASKS)
def test_a_stored_rule_comes_back(task):
    rule = model_of(task).rule
    again = Rule.from_dict(json.loads(json.dumps(rule.to_dict(["a", "b"]))))
    assert type(again.family) is type(rule.family) and again.to_dict(["a", "b"]) == rule.to_dict(["a", "b"])


def test_the_schema_knows_which_metrics_count_objects():
    assert set(OBJECT_METRICS) == {name.partition(":")[0] for name, metric in METRICS.items() if metric.by_objects}


CHOICES = [names for count in (2, 3) for names in itertools.combinations(("relative", "parts", "one_object"), count)]


@pytest.mark.parametrize("names", CHOICES, ids="+".join)
def test_steps_compose(names):
    random = np.random.default_rng(len(names))
    noise = ndimage.gaussian_filter(random.normal(size=(2, 24, 32)), (0, 1, 1))
    maps, true = (128 + 60 * noise[:1] / noise.std()).clip(0, 255).astype(np.uint8), np.uint8(noise[1:] > 0)
    config = Config(rule=RuleConfig(**dict.fromkeys(names, True)))
    family, evidence = family_for(Catalog([], Target(("a",))), config.rule), Evidence(maps, np.array([0.8]))
    counts = ThresholdCounts.of(0, evidence, Truth(true), DICE, family)
    for choice, candidate in enumerate(family.candidates):
        share = 0.8 * candidate["relative_threshold"] if "relative" in names else candidate["threshold"]
        right = maps[0] > int(share * 255)
        numbers, _ = ndimage.label(ndimage.binary_fill_holes(right) if candidate.get("fill_holes") else right)
        areas = np.bincount(numbers.ravel())[1:]
        kept = 1 + np.flatnonzero(areas >= candidate.get("min_part", 0) * areas.max(initial=0))
        right = np.isin(numbers, kept)
        rule = Rule.from_dict(Rule(np.array([choice]), np.zeros(1), np.zeros(1), family).to_dict(["a"]))
        assert np.array_equal(rule.masks(evidence)[0], right)
        assert rule.objects(evidence)[0].labels.max() == (min(len(kept), 1) if "one_object" in names else len(kept))
        assert (counts.predicted[0, 0, choice], counts.overlaps[0, 0, choice]) == (right.sum(), (right & true).sum())


class SmallIsSure(Thresholds):
    """Its confidence has nothing to do with the maps' mean."""

    def objects_in(self, mask, probabilities):
        found = super().objects_in(mask, probabilities)
        return found._replace(confidences=1 / np.maximum(found.areas, 1))


def test_a_familys_own_confidences_rank_the_objects_everywhere():
    maps = np.uint8(
        [[[255, 255, 255, 255, 0, 130, 130]], [[0] * 7]]
    )  # The large object is false, and has the higher mean.
    evidence, metric = Evidence(maps, np.ones(2)), metric_named("mask_ap:0.5")
    truth = Truth(np.uint8(maps == 130), objects=[Objects.of([np.array([5, 6])]), Objects.of([])])
    model = replace(
        model_of("multilabel", by_objects=True), rule=Rule(np.zeros(2, int), np.zeros(2), np.zeros(2), SmallIsSure())
    )
    by_mean = Decision(Rule.plain(2, Thresholds()), evidence)
    scores = [
        overall_score([CaseScore.of(each, truth, metric)], metric) for each in (by_mean, Decision(model.rule, evidence))
    ]
    assert scores == pytest.approx([0.5, 1])
    counts = ThresholdCounts.of(0, evidence, truth, metric, model.rule.family)
    assert model.rule.points(counts, metric)[0, 0].tolist() == [1, 1]
    assert encoded(model.target, Decision(model.rule, evidence), "rows")[0].confidences == [0.25, 0.5]
    tally = measure(model, evidence, Wanted(by_object=True), objects_in_image)["a"]
    assert [each.confidence for each in tally.objects] == [0.25, 0.5]
