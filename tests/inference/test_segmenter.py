"""The contract of a Segmenter: from runs or a pack, and images alone, it gives the masks that are submitted."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cloudseg
from cloudseg import CloudsegError
from tests.helpers import noise, rows_of, slow, slow_decode, slow_dice, slow_encode, without_torch

KINDS = {
    "one run": [[]],
    "flips and a head": [["predict.flips=true", "model.args.head=true", "downsample=stride", "trainer.epochs=30"]],
    "tiles": [["tiles=grid", "tiles.size=32x32"]],
    "stored layers": [["backbone.stored=all", "predict.flips=true", "model.args.head=true", "trainer.epochs=30"]],
    "stored layers and tiles, blended with pixels": [["backbone.stored=all", "tiles=grid", "tiles.size=32x32"], []],
    "a blend of two tiers": [["downsample=dct"], ["resize=64x96", "downsample=stride"]],
}
SUBMITTED = (350, 525)


@pytest.fixture(autouse=True)
def _on_the_cpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)  # `submit` takes a GPU, which rounds otherwise.


def far_from_home(kind, tiny, scenes, cli, monkeypatch):
    """Train and submit. Then move the runs, and delete all else but the test images."""
    shutil.copytree(scenes, "data")
    Path("data/sample_submission.csv").unlink()
    for image in sorted(Path("data/train_images").iterdir())[:6]:  # So small a model finds few masks in new scenes.
        shutil.copy(image, f"data/test_images/seen-{image.name}")
    common = [*tiny, "data.root=data", "cache.dir=cache", "trainer.epochs=10", "folds=2", "fold=all"]
    runs = [cloudseg.train(*common, *settings) for settings in KINDS[kind]]
    assert cli("submit", *(run.path for run in runs), "--out", "submitted.csv")[0] == 0
    Path("data/test_images").rename("images")
    Path("runs").rename("moved")
    for folder in ("data", "cache"):
        shutil.rmtree(folder)
    monkeypatch.setattr("cloudseg.features.split._cuts", {})  # As in a process that has not trained.
    if len(runs) == 1:  # Its rule is stored, and not fitted again.
        monkeypatch.setattr("cloudseg.kinds.base.fit", None)
    submitted = dict(rows_of("submitted.csv"))
    assert any(submitted.values())
    return [Path("moved", run.path.name) for run in runs], submitted


@pytest.mark.parametrize("kind", [slow(kind) if kind.startswith(("a blend", "tiles")) else kind for kind in KINDS])
@pytest.mark.sampled(2)
def test_runs_and_their_pack_give_the_submitted_masks(kind, tiny, scenes, cli, monkeypatch):
    runs, submitted = far_from_home(kind, tiny, scenes, cli, monkeypatch)
    assert cli("pack", *runs, "--out", "pack")[0] == 0
    images = sorted(Path("images").iterdir())
    for model in (cloudseg.load(runs), cloudseg.load("pack")):
        found = {
            f"{image.name}_{label}": slow_encode(mask)
            for image, masks in zip(images, model.predict(images, size=SUBMITTED), strict=True)
            for label, mask in zip(model.classes, masks, strict=True)
        }
        assert found == submitted
    assert cli("predict", "pack", "--images", "images", "--out", "predicted.csv")[0] == 0
    assert Path("predicted.csv").read_bytes() == Path("submitted.csv").read_bytes()
    assert not Path("cache").exists()


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_an_onnx_pack_gives_them_without_torch(kind, tiny, scenes, cli, monkeypatch):
    runs, submitted = far_from_home(kind, tiny, scenes, cli, monkeypatch)
    status, printed = cli("pack", *runs, "--out", "pack", "--onnx")
    assert status == 0 and "ONNX agrees with torch" in printed, printed
    assert not list(Path("pack").rglob("*.safetensors"))
    assert list(Path("pack").rglob("*.py")) == [Path("pack/predict.py")]  # And no code of the model.
    without_torch(
        "from cloudseg.cli.main import main; main()", "predict", "pack", "--images", "images", "--out", "a.csv"
    )
    found = dict(rows_of("a.csv"))
    assert found.keys() == submitted.keys()
    assert all(slow_dice(*(slow_decode(each[row], SUBMITTED) for each in (found, submitted))) > 0.995 for row in found)


def test_a_graph_that_differs_from_torch_is_refused(tiny, cli, monkeypatch):
    run = cloudseg.train(*tiny)
    monkeypatch.setattr("cloudseg.packs.onnx_export.scaling_for", lambda **_: np.ones((3, 2)))
    status, printed = cli("pack", run.path, "--out", "pack", "--onnx")
    assert status == 1 and "does not give torch's result" in printed and not Path("pack").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [["model=unet", "resize=native"], ["model=light", "model.head=true"], ["experiment=instant", "resize=56x84"]],
    ids=" ".join,
)
def test_the_built_in_models_pack_as_onnx(settings, scenes, cli):
    common = [f"data.root={scenes}", "resize=64x96", "backbone.pretrained=false", "trainer.epochs=1"]
    run = cloudseg.train(*common, "trainer.cpu_bf16=false", *settings)
    status, printed = cli("pack", run.path, "--out", "pack", "--onnx")
    assert status == 0, printed
    image = noise((97, 131))
    assert np.abs(cloudseg.load("pack").probabilities(image) - cloudseg.load(run).probabilities(image)).max() < 0.01


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    run = cloudseg.train(*tiny, "trainer.epochs=10", f"output={tmp_path_factory.mktemp('model')}")
    return cloudseg.load(run, device="cpu")


def test_a_path_and_its_array_give_the_same_masks_at_the_images_size(model, scenes):
    Image.open(max(sorted(scenes.glob("train_images/*")), key=lambda each: model.predict(each).sum())).save("a.png")
    pixels = np.asarray(Image.open("a.png"))
    masks = model.predict("a.png")
    assert masks.shape == (4, 140, 210) and masks.dtype == np.uint8 and set(np.unique(masks)) == {0, 1}
    again, other, grey = model.predict([pixels, noise((7, 300)), pixels[..., 0]])
    assert np.array_equal(again, masks) and other.shape == (4, 7, 300) and grey.shape == masks.shape


def test_probabilities_come_at_any_size(model):
    maps = model.probabilities(noise((140, 210)), size=(20, 30))
    assert maps.shape == (4, 20, 30) and maps.dtype == np.float32 and 0 <= maps.min() < maps.max() <= 1


def test_an_empty_list_gives_one(model):
    assert model.predict([]) == []


def test_what_is_no_image_is_refused(model):
    pixels = noise((20, 30))
    for bad, cause in [("none.png", "none.png"), (pixels / 255, "uint8"), (pixels[None, None], "as a list")]:
        with pytest.raises(CloudsegError, match=cause):
            model.predict(bad)


def test_what_cannot_be_loaded_is_explained(tiny):
    run = cloudseg.train(*tiny)
    for path, options, cause in [
        ("runs", {}, "holds some"),
        ("none", {}, "does not exist"),
        (run, {"device": "cuda"}, "no such GPU"),
        (run, {"device": "tpu"}, "Unknown device"),
    ]:
        with pytest.raises(CloudsegError, match=cause):
            cloudseg.load(path, **options)


def test_each_image_is_read_once(tiny, scenes, monkeypatch):
    run = cloudseg.train(*tiny, "rule.skip_black=true", "predict.flips=true")
    store = cloudseg.prepare(scenes, (32, 48), split="test")
    read, asked = store.read, []
    monkeypatch.setattr(store, "read", lambda index, *window: asked.append(index) or read(index, *window))
    list(cloudseg.load(run).evidence([store]))
    assert sorted(asked) == [0, 1, 2]


def test_a_run_gives_its_held_out_probabilities_and_scores(tiny, scenes):
    run = cloudseg.Run(cloudseg.train(*tiny, "trainer.epochs=10").path)
    table = run.image_scores
    assert list(run.oof) == table.index.tolist() and len(table) == 6 and table.score.mean() == pytest.approx(run.score)
    name = table.index[0]
    again = cloudseg.load(run).probabilities(scenes / "train_images" / name, size=SUBMITTED)
    assert np.abs(run.oof[name] - again).max() < 0.005
    assert "none.jpg" not in run.oof
