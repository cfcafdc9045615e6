"""The short cuts for a held-out image: counting in one pass, and keeping coarse maps."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cloudseg.blending.blend import Blend, Member
from cloudseg.config.schema import RuleConfig
from cloudseg.geometry.resize import METHODS
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Truth
from cloudseg.scoring.levels import LevelCounts
from cloudseg.scoring.metrics import metric_named
from cloudseg.scoring.predictions import Prediction
from cloudseg.scoring.steps import STEPS
from cloudseg.tasks.multilabel.rule import Thresholds

SIZE = (9, 13)


@given(
    st.integers(0, 999),
    st.sampled_from([Thresholds(), Thresholds([STEPS["relative"]])]),
    st.sampled_from(["dice", "iou", "global_dice"]),
    st.booleans(),
    st.sampled_from([0, 0.3, 1]),
)
def test_one_pass_gives_the_counts_of_many(seed, family, metric, skip_black, ignored):
    random, metric = np.random.default_rng(seed), metric_named(metric)
    maps = (random.random((3, *SIZE)) * random.integers(1, 257, (3, 1, 1))).astype(np.uint8)
    black = random.integers(256, size=SIZE, dtype=np.uint8)
    prediction = Prediction(maps, black, random.random(3).tolist(), restored=True)
    counted = random.random(SIZE) >= ignored
    masks = (random.random((3, *SIZE)) < [[[0]], [[0.3]], [[1]]]) & counted
    truth = Truth(masks.astype(np.uint8), counted * np.uint8(255) if ignored else None)
    blend = Blend([Member(METHODS["area"], RuleConfig(skip_black=skip_black, peak_share=0.1))], None)

    wanted = ThresholdCounts.of(7, blend.evidence([prediction], SIZE), truth, metric, family)
    levels = LevelCounts.of(prediction, truth)
    evidence = blend.evidence([replace(prediction, histograms=levels.histograms)], SIZE)
    found = levels.counts(7, evidence, family, levels.plain(metric))
    for name, value in vars(wanted).items():
        ours = getattr(found, name)
        assert (ours.shape, ours.dtype) == (value.shape, value.dtype), name
        assert ours == pytest.approx(value, rel=1e-12) if name == "brier" else np.array_equal(ours, value), name


@pytest.mark.parametrize(("cells", "size"), [((8, 12), (224, 336)), ((1, 1), (15, 9)), ((3, 2), (47, 31))])
def test_coarse_maps_are_enlarged_as_torch_does_and_kept_whole(cells, size):
    random = np.random.default_rng(0)
    coarse = 255 * random.random((4, *cells), np.float32)
    black = (random.random(size) < 0.1) * np.uint8(255)
    prediction = Prediction.enlarging(coarse, black, [0.25] * 4)
    exact = torch.nn.functional.interpolate(torch.from_numpy(coarse)[None].double(), size, mode="bilinear")[0]
    assert np.abs(prediction.maps - exact.numpy()).max() < 0.501
    again = Prediction.from_bytes(prediction.to_bytes())
    assert np.array_equal(again.maps, prediction.maps) and np.array_equal(again.black, black)
    assert again.head == prediction.head
