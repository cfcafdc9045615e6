"""Mistakes in a user's own classes and presets are caught early, and blamed on the right thing."""

from pathlib import Path

import pytest

import cloudseg
from cloudseg import CloudsegError


@pytest.mark.parametrize(("method", "fault"), [("WrongShape", "must return uint8"), ("Crashes", "ZeroDivisionError")])
def test_a_broken_method_fails_its_own_arm_alone(tiny, cli, method, fault):
    status, printed = cli("train", "-m", *tiny, "cache.dir=cache", f"downsample=linear,tests.plugins.{method}")
    assert status == 1 and "1 arm failed" in printed and fault in printed and "Arm downsample=linear" not in printed
    assert cloudseg.compare("runs").table.score[0] > 0


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_broken_metric_is_refused_before_anything_is_decoded(tiny):
    with pytest.raises(CloudsegError, match="must handle empty masks"):
        cloudseg.train(*tiny, "cache.dir=cache", "metric=tests.plugins.BareIoU")
    assert not Path("cache").exists()


def test_arms_are_named_by_what_was_swept(tiny):
    runs = [cloudseg.train(*tiny, f"downsample={name}") for name in ("area", "cloudseg.DownsampleMethod")]
    assert cloudseg.compare(runs).table.arm.tolist() == ["downsample=area", "downsample=cloudseg.DownsampleMethod"]


def test_a_preset_that_is_not_found_or_lacks_its_first_line():
    Path("presets/experiment").mkdir(parents=True)
    Path("presets/experiment/mine.yaml").write_text("resize: 64x96\n")
    with pytest.raises(CloudsegError, match="hydra.searchpath"):
        cloudseg.train("experiment=mine")
    with pytest.raises(CloudsegError, match="preset experiment/mine.*@package _global_"):
        cloudseg.train("experiment=mine", "hydra.searchpath=[file://presets]")
