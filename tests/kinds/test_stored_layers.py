"""Stored layers on the slices of volumes and on the windows of scenes."""

import numpy as np
import pytest
import torch

import cloudseg
from cloudseg.data.stores.shared import Stores
from cloudseg.loading.training import training_loader
from cloudseg.models.pooling import averaged_to
from cloudseg.pipeline import planned
from cloudseg.runs.fold import Fold
from cloudseg.runtime.hardware import Hardware
from cloudseg.training.initial_state import new_network
from cloudseg.training.inputs import inputs_for
from tests.scenes import conftest as scenes
from tests.volumes import conftest as volumes

STORED = "model.arch=tests.plugins.Pointwise", "backbone.stored=all", "trainer.precision=fp32", "augment=none"
CASES = {
    "slices": (volumes.decathlon, [*volumes.settings(*STORED), "resize=32x32"]),
    "tiles of slices": (
        volumes.decathlon,
        [
            *volumes.settings(*STORED),
            "resize=3x",
            "slices.axes=[0,2]",
            "tiles=grid",
            "tiles.size=32x32",
            "tiles.step=32",
        ],
    ),
    "windows": (
        scenes.write_set,
        [*scenes.NEAR, *STORED, "resize=native", "tiles=grid", "tiles.size=64x64", "tiles.step=48", "trainer.lr=0.01"],
    ),
}


@pytest.fixture(params=CASES)
def settings(request):
    write, settings = CASES[request.param]
    write()
    return settings


def test_each_item_of_each_epoch_gets_its_own_features_and_masks(settings):
    config = planned(settings)
    store = Stores()(config)
    network = new_network(config, Fold(0), store, pretrained=False)
    inputs = inputs_for(config, network, store, Hardware.of(config.trainer))
    part = store.subset(np.arange(len(store)) % 5 != 1)
    stored, pixels = (
        inputs.loader(part, 0),
        training_loader(config, part, 0, torch.device("cpu"), network.normalisation),
    )
    assert len(stored.store) < len(inputs.cache.items)
    for _ in range(2):  # Volumes draw other empty slices in each epoch.
        for (features, small), (images, masks) in zip(stored, pixels, strict=True):
            assert torch.allclose(inputs.network.eval()(features).logits, network.eval()(images).logits, atol=1e-4)
            assert torch.allclose(small, averaged_to(masks, small.shape[2:]), atol=1e-3)


def test_held_out_cases_get_what_predict_gives_and_nothing_is_encoded_twice(settings, capsys, monkeypatch):
    cloudseg.train(*settings, "fold=1")
    assert capsys.readouterr().out.count("Storing the frozen") == 1
    with monkeypatch.context() as patch:
        patch.setattr("cloudseg.features.backends.FrozenRunner.__call__", None)
        run = cloudseg.train(*settings, "seed=1", "predict.submit=false")
    name, held_out = next(iter(run.oof.items()))
    entry = run.catalog.entries[run.catalog.ids.index(name)]
    if name == entry.case:
        predicted = cloudseg.load(run).probabilities(f"set/imagesTr/{name}.nii.gz")
    else:
        rows, columns = entry.region.box.window
        predicted = cloudseg.load(run).probabilities(f"set/images/{entry.case}")[:, rows, columns]
    assert held_out.std() > 0.001 and np.abs(predicted - held_out).max() < 2.1 / 255
