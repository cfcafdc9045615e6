import math
from dataclasses import replace

import pytest
import torch

from cloudseg import CloudsegError, Loader, prepare
from cloudseg.config.schema import LossConfig, TrainerConfig
from cloudseg.config.target import Target
from cloudseg.models.build import build
from cloudseg.models.losses import Criterion, dice_loss
from cloudseg.models.output import Output
from cloudseg.models.surgery import freeze_stages
from cloudseg.overrides.compose import to_config
from cloudseg.runtime import hardware
from cloudseg.runtime.hardware import Hardware, choose_precision
from cloudseg.runtime.ranks import Ranks
from cloudseg.training.loop import train_step
from cloudseg.training.optimizers import cosine
from cloudseg.training.state import Schedule, TrainState
from tests.helpers import TINY

PLAIN = [*TINY, "model.args={norm:false,dropout:0}"]


class Stepper:
    """A TrainState with a schedule of ten steps."""

    def __init__(self, *overrides, device="cpu", precision="fp32"):
        torch.manual_seed(0)
        config = to_config(overrides)
        self.network = build(config.model, config.backbone, 3, 4, pretrained=False)
        if config.backbone.freeze:
            freeze_stages(self.network, config.backbone.freeze, torch.zeros(1, 3, 64, 96))
        hardware = Hardware(torch.device(device), precision)
        self.state = TrainState(self.network, Criterion(config.loss, Target()), config.trainer, hardware, Ranks())
        self.schedule = Schedule(lambda step: cosine(step, 10, config.trainer.warmup))

    def step(self, number, parts, batch_size):
        return train_step(self.state, self.schedule, number, parts, batch_size)


def batch(device="cpu", size=(32, 64)):
    images = torch.randn(6, 3, *size, generator=torch.Generator().manual_seed(1)).to(device)
    return images, (images[:, :1] > 0).float().repeat(1, 4, 1, 1)


def flat(module):
    return torch.cat([each.detach().flatten() for each in module.parameters()])


def test_the_schedule_rises_then_follows_a_cosine():
    assert [cosine(step, 110, 1 / 11) for step in (0, 4, 9, 10, 60, 110)] == pytest.approx([0.1, 0.5, 1, 1, 0.5, 0])


def test_losses_by_hand():
    logits, masks = torch.zeros(1, 2, 2, 2), torch.tensor([[[[1.0, 1], [0, 0]], [[0, 0], [0, 0]]]])
    present, absent = 1 - (2 * 1 + 1) / (2 + 2 + 1), 1 - 1 / (2 + 1)
    assert dice_loss(logits.sigmoid(), masks) == pytest.approx((present + absent) / 2)
    assert dice_loss(logits.sigmoid(), masks, present_only=True) == pytest.approx(present / 2)
    assert dice_loss(logits.sigmoid(), masks, smooth=0.5) == pytest.approx((1 - 5 / 7 + 1 - 3 / 5) / 2)
    assert Criterion(LossConfig(focal=1.0), Target())(Output(logits, None), masks) == pytest.approx(math.log(2) / 4)
    head = torch.tensor([[math.log(3), math.log(3)]])
    total = Criterion(LossConfig(bce=0.75, dice=0.25, head=0.1), Target())(Output(logits, head), masks)
    assert total == pytest.approx(0.75 * math.log(2) + 0.25 * (present + absent) / 2 - 0.05 * math.log(0.75 * 0.25))


def test_a_coarse_head_is_judged_on_pooled_masks():
    masks = torch.tensor([[[[1.0, 0], [0, 0]]]])
    loss = Criterion(LossConfig(bce=1), Target())(Output(torch.full((1, 1, 1, 1), math.log(1 / 3)), None), masks)
    assert loss == pytest.approx(-0.25 * math.log(0.25) - 0.75 * math.log(0.75))


def test_a_users_loss_plugs_in():
    model = Stepper(*PLAIN, "loss=custom", "loss.custom=tests.plugins.ConstantLoss", "loss.args.value=7")
    assert model.step(0, [batch()], 6) == 7


def test_the_loss_is_finite_in_fp16_at_real_size():
    images, masks = batch(size=(320, 480))
    loss = Stepper(*PLAIN, precision="fp16").step(0, [(images[:1], masks[:1] * 0 + 1)], 1)
    assert loss.dtype == torch.float32 and 0.3 < loss < 2


def test_accumulating_uneven_parts_makes_the_same_update():
    whole, parts = Stepper(*PLAIN), Stepper(*PLAIN)
    images, masks = batch()
    for step in range(3):
        loss = whole.step(step, [(images, masks)], 6)
        assert parts.step(step, [(images[:4], masks[:4]), (images[4:], masks[4:])], 6) == pytest.approx(loss.item())
    assert torch.allclose(flat(whole.network), flat(parts.network), atol=1e-5)


def test_the_encoder_has_its_own_rate():
    model = Stepper(*PLAIN, "trainer.encoder_lr_scale=0.1", "trainer.warmup=0", "trainer.weight_decay=0")
    body = model.network.body
    before = flat(body.encoder), flat(body.decoder)
    model.step(0, [batch()], 6)
    # Adam's first step moves a weight by the learning rate.
    moved = [(flat(part) - old).abs().max().item() for part, old in zip((body.encoder, body.decoder), before)]
    assert moved == pytest.approx([0.002, 0.02], rel=1e-3)


def test_the_fp16_scaler_skips_a_step_that_overflows():
    model = Stepper(*PLAIN, precision="fp16")
    model.state.scaler = torch.GradScaler("cpu", init_scale=2.0**40, backoff_factor=2.0**-30)
    before = flat(model.network)
    model.step(0, [batch()], 6)
    assert torch.equal(flat(model.network), before) and model.state.scaler.get_scale() == 2**10
    model.step(1, [batch()], 6)
    assert not torch.equal(flat(model.network), before) and flat(model.network).isfinite().all()
    resumed = Stepper(*PLAIN, precision="fp16")
    resumed.state.load_state_dict(model.state.state_dict())
    assert resumed.state.scaler.get_scale() == 2**10


def test_the_moving_average():
    model = Stepper(*PLAIN, "trainer.ema=0.2")
    wanted = flat(model.network)
    for step, decay in enumerate([0.1, 2 / 11, 0.2]):
        model.step(step, [batch()], 6)
        wanted = decay * wanted + (1 - decay) * flat(model.network)
    assert torch.allclose(flat(model.state.result), wanted, atol=1e-6)


@pytest.mark.parametrize("model", ["unet", "light"])
def test_a_whole_step_never_reads_back_from_the_device(model, scenes):
    parts = ["model.head=true", "trainer.ema=0.9", "loss=bce_dice_present", "loss.focal=1", "backbone.freeze=1"]
    on_meta = Stepper(f"model={model}", "backbone.name=tu-test_resnet", *parts, device="meta")
    batches = Loader(prepare(scenes, (64, 96)), 4, {"contrast": 0.1}, "meta", resident=True)
    assert on_meta.step(0, list(batches)[:2], 8).device.type == "meta"


@pytest.mark.parametrize(("capability", "wanted"), [((7, 5), "fp16"), ((8, 0), "bf16"), ((9, 0), "bf16")])
def test_auto_precision(capability, wanted, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert choose_precision(TrainerConfig(), torch.device("cuda")) == wanted
    assert choose_precision(TrainerConfig(), torch.device("cpu")) == "fp32"
    assert choose_precision(replace(TrainerConfig(), precision="fp32"), torch.device("cuda")) == "fp32"


def test_a_card_without_kernels_is_explained(monkeypatch):
    def no_kernel(device):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(hardware, "uses_cuda", lambda trainer: True)
    monkeypatch.setattr(torch.cuda, "set_device", no_kernel)
    with pytest.raises(CloudsegError, match="no kernel image.*P100"):
        Hardware.of(TrainerConfig())


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_mixed_precision_follows_fp32_on_a_gpu(precision):
    data, losses = batch("cuda", (320, 480)), []
    for each in ("fp32", precision):
        model = Stepper(device="cuda", precision=each)
        losses.append([model.step(step, [data], 6).item() for step in range(10)])
    assert losses[1][0] == pytest.approx(losses[0][0], rel=0.02)
    assert losses[1][-1] == pytest.approx(losses[0][-1], rel=0.2) and losses[1][-1] < losses[1][0]


@pytest.mark.gpu
def test_no_step_waits_for_the_gpu(scenes):
    model, loader = Stepper(device="cuda", precision="fp16"), Loader(prepare(scenes, (64, 96)), 6, True, "cuda")
    model.step(0, [next(iter(loader))], 6)  # cuDNN tunes itself on the first.
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [model.step(1, [each], 6) for each in loader]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(losses).isfinite().all()
