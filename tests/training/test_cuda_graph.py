import warnings

import pytest
import torch

from cloudseg.system.errors import CloudsegWarning
from cloudseg.training.cuda_graph import wants_cuda_graph
from tests.training.test_step import Stepper, batch, flat

DROPOUT = ["model.arch=tests.plugins.Tiny", "model.args.dropout=0.5", "trainer.ema=0.9", "trainer.lr=0.01"]


@pytest.mark.parametrize(
    ("setting", "custom_code", "wanted"),
    [(None, False, True), (False, False, False), (None, True, False), (True, True, True)],
)
def test_users_own_code_is_replayed_only_if_they_ask(setting, custom_code, wanted):
    assert wants_cuda_graph(setting, custom_code) == wanted


@pytest.mark.gpu
@pytest.mark.parametrize("own", ["model.arch=tests.plugins.Tiny", "loss.custom=torch.nn.BCEWithLogitsLoss"])
def test_a_users_model_or_loss_counts_as_their_own_code(own):
    assert Stepper("backbone.name=tu-test_resnet", "trainer.cuda_graph=null", own, device="cuda").state.graph is None


def losses_of(model, steps=8):
    """Each step gets other images, and a validation comes in between."""
    images, masks = batch("cuda", (64, 96))
    found = []
    for step in range(steps):
        found.append(model.step(step, [(images.roll(step, 3) * (1 + step / 4), masks.roll(step, 3))], 6))
        if step == 4:
            with torch.no_grad():
                model.network.eval()(images)
    return torch.stack(found).tolist()


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
def test_a_replay_makes_the_same_steps_with_the_same_dropout(precision):
    plain, replayed = (
        Stepper(*DROPOUT, f"trainer.cuda_graph={each}", device="cuda", precision=precision) for each in (False, True)
    )
    assert losses_of(replayed) == pytest.approx(losses_of(plain), rel=2e-4)
    assert replayed.state.graph.graph and not plain.state.graph
    assert torch.allclose(flat(replayed.state.result), flat(plain.state.result), atol=2e-3)
    assert replayed.network.body.encoder[1].num_batches_tracked == 8


@pytest.mark.gpu
@pytest.mark.parametrize("model", ["unet", "unetplusplus", "fpn", "deeplabv3plus", "light"])
def test_every_preset_is_replayed(model):
    settings = f"model={model}", "model.head=true", "backbone.name=tu-test_resnet", "trainer.lr=1e-4"
    plain = Stepper(*settings, "trainer.cuda_graph=false", device="cuda", precision="bf16")
    replayed = Stepper(*settings, "trainer.cuda_graph=null", device="cuda", precision="bf16")
    assert losses_of(replayed) == pytest.approx(losses_of(plain), rel=0.02)
    assert replayed.state.graph.graph


@pytest.mark.gpu
def test_a_model_that_waits_for_the_gpu_is_not_recorded():
    model = Stepper(*DROPOUT, "trainer.cuda_graph=true", device="cuda")
    model.network.register_forward_pre_hook(lambda module, inputs: inputs[0] / inputs[0].max().item())
    with warnings.catch_warnings(), pytest.warns(CloudsegWarning, match="no effect"):
        found = losses_of(model)
    assert not model.state.graph.graph and found[-1] < found[0]
