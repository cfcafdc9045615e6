import numpy as np
import pytest
import torch

from cloudseg import prepare
from cloudseg.models.network import Network
from cloudseg.overrides.compose import to_config
from cloudseg.runtime.hardware import Hardware
from cloudseg.runtime.ranks import Ranks
from cloudseg.scoring.metrics import DICE
from cloudseg.training.inputs import inputs_for
from cloudseg.training.validation import Validator


class Bright(torch.nn.Module):
    """Three classes where the image is bright, and one nowhere."""

    def forward(self, images):
        return torch.cat([3 * images, images[:, :1] * 0 - 1], dim=1)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("method", ["area", "stride"])
@pytest.mark.parametrize("scored_at", ["350x525", "native"])
def test_the_device_scores_as_the_host_does(scenes, device, method, scored_at):
    config = to_config([f"downsample={method}", f"data.submission_size={scored_at}", "trainer.batch_size=2"])
    device = torch.device(device)
    network = Network(Bright(), 4, [0.4] * 3, [0.2] * 3).to(device)
    store = prepare(scenes, (32, 64), method)
    inputs = inputs_for(config, network, store, Hardware(device))
    validation = Validator(config, inputs, store, np.arange(17, 4, -1), Ranks())
    segmenter = validation.segmenter(network, final=False)
    wanted = validation.score_on_host(segmenter)
    assert 0.1 < wanted["dice"] < 0.9 and validation.device_counter.can_count(DICE, validation.family)
    assert validation.score_on_device(segmenter) == pytest.approx(wanted, abs=2e-4)
    assert validation.between_epochs(network, epoch=0) == pytest.approx(wanted, abs=2e-4)


@pytest.mark.parametrize("setting", ["tiles=grid", "data.submission_size=1400x2100"])
def test_tiles_and_large_masks_are_left_to_the_host(scenes, setting):
    config, store = to_config([setting]), prepare(scenes, (32, 64))
    inputs = inputs_for(config, Network(Bright(), 4, [0.4] * 3, [0.2] * 3), store, Hardware(torch.device("cpu")))
    validation = Validator(config, inputs, store, np.arange(4), Ranks())
    assert not validation.device_counter.can_count(DICE, validation.family)
