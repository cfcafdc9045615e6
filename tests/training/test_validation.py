import numpy as np
import pytest
import torch

from cloudseg import prepare
from cloudseg.cli.compose import to_config
from cloudseg.inference.torch_backend import TorchBackend
from cloudseg.models.network import Network
from cloudseg.runtime.hardware import Hardware
from cloudseg.runtime.ranks import Ranks
from cloudseg.training.inputs import PixelInputs
from cloudseg.training.validation import Validation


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
    backend = TorchBackend([network], config.trainer, Hardware(device), flips=(0,))
    store = prepare(scenes, (32, 64), method)
    inputs = PixelInputs(config, network, store, Hardware(device))
    validation = Validation(config, inputs, store, np.arange(17, 4, -1), Ranks())
    wanted = validation.score_on_host(backend)
    assert 0.1 < wanted["dice"] < 0.9 and validation.suits_the_device()
    assert validation.score_on_device(backend) == pytest.approx(wanted, abs=2e-4)
    assert validation.between_epochs(network, epoch=0) == pytest.approx(wanted, abs=2e-4)


@pytest.mark.parametrize("setting", ["tiles=grid", "data.submission_size=1400x2100"])
def test_tiles_and_large_masks_are_left_to_the_host(scenes, setting):
    config, store = to_config([setting]), prepare(scenes, (32, 64))
    inputs = PixelInputs(config, Network(Bright(), 4, [0.4] * 3, [0.2] * 3), store, Hardware(torch.device("cpu")))
    validation = Validation(config, inputs, store, np.arange(4), Ranks())
    assert not validation.suits_the_device()
