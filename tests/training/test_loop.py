"""The contract of the loop: it makes the updates of a plain PyTorch loop, and reports them to its collaborators."""

import copy
from unittest.mock import Mock

import pytest
import torch
from torch.nn import functional as F

from cloudseg import Loader, prepare
from cloudseg.models.build import build
from cloudseg.overrides.compose import to_config
from cloudseg.runtime.hardware import Hardware
from cloudseg.runtime.ranks import Ranks
from cloudseg.runtime.stopping import Stop
from cloudseg.training import optimizers
from cloudseg.training.feed import Feed
from cloudseg.training.loop import Loop
from cloudseg.training.meter import Meter, Progress
from cloudseg.training.state import Schedule, make_state
from tests.training.test_step import PLAIN, flat

SETTINGS = "loss=bce trainer.epochs=3 trainer.weight_decay=0 trainer.encoder_lr_scale=1 trainer.sharp_finish=0"


@pytest.mark.parametrize("stop_at_every_step", [False, True])
def test_the_loop_equals_a_plain_one(scenes, stop_at_every_step):
    config, store = to_config([*PLAIN, *SETTINGS.split()]), prepare(scenes, (32, 64))
    network = build(config.model, config.backbone, 3, 4, pretrained=False)
    model, losses = copy.deepcopy(network.body), []
    optimizer = torch.optim.AdamW(model.parameters(), 0.02, weight_decay=0)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 9)
    loader = Loader(store, 6, True)
    for images, masks in (batch for _ in range(3) for batch in loader):
        loss = F.binary_cross_entropy_with_logits(model(images), F.avg_pool2d(masks, 2))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        cosine.step()
        losses.append(loss.item())

    hardware, progress = Hardware(torch.device("cpu")), Progress()
    feed = Feed(Loader(store, 6, True), config.trainer, Ranks())
    checkpointer = Mock(is_due=False, is_cheap=False)
    monitor = Mock(steps=lambda batches, epoch, count: batches)
    validation = Mock(between_epochs=lambda network, epoch: {"score": epoch})
    state = make_state(config, network, feed, hardware, Ranks())
    loop = Loop(
        state,
        Schedule(lambda step: optimizers.cosine(step, 9, 0)),
        feed,
        Meter(progress, hardware, Ranks(), 0.02),
        checkpointer,
        monitor,
    )
    while not loop.fit(validation, Stop(0 if stop_at_every_step else None)):
        pass

    assert torch.allclose(flat(network), flat(model), atol=1e-4)
    assert [row["loss"] for row in progress.log] == pytest.approx(torch.tensor(losses).view(3, 3).mean(1), abs=1e-5)
    assert [row["score"] for row in progress.log] == [0, 1, None] and monitor.epoch.call_count == 2
    assert checkpointer.save.call_count == (10 if stop_at_every_step else 1)
