"""The optimiser, the schedule, clipping, and sampling that favours masks."""

import numpy as np
import pytest
import torch

import cloudseg
from cloudseg.config.schema import TrainerConfig
from cloudseg.runtime.stopping import Stop
from cloudseg.training.optimizers import make_curve
from tests.helpers import same_weights, weights


@pytest.mark.parametrize(
    ("schedule", "arguments", "wanted"),
    [
        ("constant", {}, [1, 1, 1]),
        ("poly", {}, [1, 0.5, 0.1]),
        ("poly", {"decay_rate": 2}, [1, 0.25, 0.01]),
        ("step", {"decay_epochs": 4, "decay_rate": 0.5}, [1, 0.5, 0.25]),
        ("multistep", {}, [1, 1, 0.01]),
        ("tests.plugins.halves", {"at": 0.6}, [1, 1, 0.5]),
    ],
)
def test_curves(schedule, arguments, wanted):
    curve = make_curve(TrainerConfig(epochs=10, warmup=0, schedule=schedule, schedule_args=arguments), 10)
    assert [curve(step) for step in (90, 50, 0)][::-1] == pytest.approx(wanted)


@pytest.mark.parametrize("optimizer", ["sgd", "lamb", "torch.optim.RMSprop"])
def test_resuming_changes_nothing(optimizer, tiny, monkeypatch):
    settings = [
        *tiny,
        f"trainer.optimizer={optimizer}",
        "trainer.schedule=poly",
        "trainer.clip=0.5",
        "trainer.with_mask=0.5",
    ]
    whole = cloudseg.train(*settings)
    with monkeypatch.context() as patched:
        patched.setattr(Stop, "due", property(lambda self: True), raising=False)
        assert cloudseg.train(*settings, "output=again").folder.cuts
    assert same_weights(whole, cloudseg.train(*settings, "output=again"))
    assert not same_weights(whole, cloudseg.train(*tiny))


def test_clipping_bounds_each_step(tiny):
    plain = [*tiny, "trainer.optimizer=torch.optim.SGD", "trainer.weight_decay=0", "trainer.schedule=constant"]
    still, clipped, free = (
        torch.cat([torch.as_tensor(value).flatten() for value in weights(cloudseg.train(*plain, *more)).values()])
        for more in (["trainer.lr=0"], ["trainer.clip=0.001"], [])
    )
    assert 0 < (clipped - still).norm() <= 6 * 0.02 * 0.001 * 1.01 < (free - still).norm()


@pytest.mark.parametrize("setting", ["trainer.optimizer=adum", "trainer.schedule=cosin", "trainer.optimizer_args.x=1"])
def test_mistakes_are_refused_before_a_run_is_made(setting, tiny, tmp_path):
    with pytest.raises(cloudseg.CloudsegError, match=r"trainer\.(optimizer|schedule)"):
        cloudseg.train(*tiny, setting)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("view", ["images", "tiles", "crops"])
def test_sampling_favours_masks(view):
    masks = np.zeros((200, 1, 32, 32), np.uint8)
    masks[: 200 if view == "crops" else 10, 0, 3, 29] = 1
    store = cloudseg.Store.from_arrays(np.zeros((200, 32, 32, 3), np.uint8), masks)

    def share(with_mask):
        items = {"images": store, "tiles": store.tiles((16, 16), 16), "crops": store.crops((4, 4), 1, with_mask)}[view]
        return np.mean(
            np.concatenate([each.amax((1, 2, 3)) for _, each in cloudseg.Loader(items, with_mask=with_mask)])
        )

    assert share(0) < 0.06 and 0.4 < share(0.5) < 0.62 and share(1) == 1
