"""Folds by region, and scores that add up over blocks."""

import json

import numpy as np
import pytest
from PIL import Image

import cloudseg
from cloudseg.kinds.scene import windows as scene_windows
from cloudseg.kinds.scene.scoring import shared_out
from cloudseg.scoring.metrics import METRICS, Areas, points_of, score_of
from tests.helpers import rows_of, slow_dice
from tests.plugins import Near
from tests.scenes.conftest import MULTICLASS, NEAR, TILES, made, scene, tiled, trained, write_set


@pytest.fixture
def watched(monkeypatch):
    monkeypatch.setattr(Near, "is_watched", True)
    monkeypatch.setattr(Near, "seen", [])
    return Near.seen


def bluest_in_training(watched, monkeypatch, *settings):
    """Train twice. The second time, fold 0's blocks and their margins are pure blue, which nothing else is."""
    ((image, _),) = write_set()
    first = trained(*TILES, *settings)
    for entry in first.catalog.take(np.flatnonzero(first.folds == 0)).entries:
        image[entry.region.core.grown(entry.region.margin, image.shape[:2]).window] = 0, 0, 255
    tiled("set/images/s0.tif", image)
    watched.clear()
    monkeypatch.setattr(Near, "eval", lambda self: self)
    monkeypatch.setattr("cloudseg.training.validation.Validator.final", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        trained(
            *TILES,
            "trainer.epoch_steps=null",
            "trainer.epochs=3",
            "trainer.validate_every=9",
            "tiles.per_image=20",
            *settings,
        )
    assert sum(map(len, watched)) > 100
    return max(float(batch[:, 2].max()) for batch in watched) * 0.225 + 0.406


@pytest.mark.parametrize(
    "settings",
    [
        (),
        ("tiles.mode=grid", "tiles.step=16"),
        ("trainer.with_mask=0.5", "augment.cutmix=0.5", "data.margin=0"),
        ("resize=0.7x", "downsample=lanczos", "tiles.size=32x32", "tiles.step=16", "data.margin=0"),
    ],
)
@pytest.mark.sampled(2)
def test_no_training_window_touches_a_held_out_pixel(settings, watched, monkeypatch):
    assert bluest_in_training(watched, monkeypatch, *settings) < 130 / 255


def test_that_test_would_show_a_leak(watched, monkeypatch):
    monkeypatch.setattr(scene_windows._Ground, "is_free", lambda self, corners: self.block_at(corners) >= 0)
    assert bluest_in_training(watched, monkeypatch) > 250 / 255


def test_blocks_cover_the_scene_and_folds_are_balanced_by_their_labels():
    image, labels = scene((900, 900), discs=250)
    labels[:, 400:] = 0
    tiled("set/images/a.tif", image)
    tiled("set/masks/a.tif", (labels > 0) * np.uint8(255))
    run = trained(*TILES, "data.block=100")
    folds = np.full(labels.shape, -1)
    for entry, fold in zip(run.catalog.entries, run.folds):
        assert (folds[entry.region.core.window] == -1).all()
        folds[entry.region.core.window] = fold
    for shares in (np.bincount(folds.ravel()) / folds.size, np.bincount(folds[labels > 0]) / (labels > 0).sum()):
        assert np.abs(shares - 0.2).max() < 0.03
    assert len(run.catalog.members) == 81 and run.folder.summary.standard_error > 0


@pytest.mark.parametrize("resize", ["native", "0.6x"])
def test_held_out_blocks_get_what_the_whole_scene_would(resize):
    drawn = write_set(2)
    run = trained(*TILES, f"resize={resize}", "fold=all", "data.regions=true")
    model = cloudseg.load(run)
    whole = [model.probabilities(image) for image, _ in drawn]
    for entry in run.catalog.entries:
        ours = whole[int(entry.region.scene[1])][0][entry.region.core.window]
        np.testing.assert_allclose(run.oof[entry.id][0], ours, atol=1.1 / 255)
    plain = np.mean([slow_dice(each[0] > 0.5, labels > 0) for each, (_, labels) in zip(whole, drawn)])
    assert run.folder.summary.overall.score_plain == pytest.approx(plain, abs=2e-4) and 0.6 < plain < 0.99


@pytest.mark.parametrize(
    ("metric", "task"),
    [
        *((metric, "multilabel") for metric in ("dice", "iou_thresholds", "fbeta", "object_ap", "panoptic", "mask_ap")),
        ("iou", "multiclass"),
        ("object_ap", "instances"),
    ],
)
@pytest.mark.sampled(3)
def test_scenes_score_what_they_would_as_whole_images(metric, task, command):
    write_set(2, numbered=task == "instances", size=(300, 340), discs=40)
    settings = (*TILES, f"metric={metric}", f"task={task}", "folds=2", "fold=all", "rule.caution=1000")
    settings += MULTICLASS if task == "multiclass" else ()
    whole, blocks = trained(*settings), trained(*settings, "data.scenes=true", "data.block=70", "data.margin=45")
    assert len(whole.catalog) == 2 and len(blocks.catalog) == 40
    assert len(blocks.catalog.members) == 2  # With a scene for each fold, scenes stay whole.
    ours, theirs = blocks.folder.summary.overall, whole.folder.summary.overall
    assert ours == pytest.approx(theirs, abs=1e-6) and 0 < ours.score < 1
    assert cloudseg.evaluate(blocks, data="set", include_seen=True).score == pytest.approx(theirs.score, abs=1e-6)
    assert "block" in command("errors", blocks.path)


@pytest.mark.parametrize("name", ["dice", "dice:skip_empty", "global_dice", "iou", "iou_thresholds"])
def test_blocks_points_add_up_to_their_scenes(name):
    random, metric = np.random.default_rng(0), METRICS[name]
    predicted, true = random.integers(50, size=(2, 30, 2)) * (random.random((2, 30, 2)) < 0.7)
    predicted[:3] = true[:3] = 0
    tallies = np.stack([np.minimum(predicted, true) * 9 // 10, predicted, true], axis=-1)
    scenes = np.arange(30) // 3
    points = shared_out(metric, tallies, scenes)
    whole = points_of(metric, Areas(*np.moveaxis(tallies.reshape(10, 3, 2, 3).sum(axis=1), -1, 0)))
    assert score_of(metric, points) == pytest.approx(score_of(metric, whole))
    assert (points[..., 0] >= 0).all() and (points[..., 0] <= points[..., 1] + 1e-9).all()


def test_every_kind_of_label_gives_the_same_blocks():
    image, labels = scene()
    mask = np.zeros(labels.shape, np.uint8)
    mask[90:400, 100:130] = mask[200:210, 300:] = 1
    rings = [[[100, 90], [130, 90], [130, 400], [100, 400]], [[300, 200], [610, 200], [610, 210], [300, 210]]]
    features = [
        {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}} for ring in rings
    ]
    for kind in ("strips", "png", "rle", "polygons"):
        tiled(f"{kind}/images/a.tif", image)
    tiled("strips/masks/a.tif", mask, tile=None, rowsperstrip=9)
    Image.fromarray(mask * 255).save(made("png/masks/a.png"))
    made("rle/train.csv").write_text(f"ImageId,EncodedPixels\na,{cloudseg.mask2rle(mask)}\n")
    made("polygons/labels/a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    for kind in ("strips", "png", "rle", "polygons"):
        for resize, method in (("native", "area"), ("0.37x", "stride")):
            store = cloudseg.prepare(kind, resize, method, scenes=True)
            (pixels, masks), (ours,) = cloudseg.prepare(kind, resize, method)[0], store.scenes.values()
            assert len(store) == 25
            np.testing.assert_array_equal(ours.image, pixels)
            np.testing.assert_array_equal(ours.bits, masks)


def test_little_time_goes_on_blank_glass(watched):
    image, labels = scene((640, 640))
    image[:, 256:], labels[:, 256:] = np.random.default_rng(0).integers(232, 242, (640, 384, 3)), 0
    tiled("set/images/a.tif", image)
    tiled("set/masks/a.tif", (labels > 0) * np.uint8(255))

    def blank_inputs(*settings):
        watched.clear()
        run = trained(*TILES, "augment=none", "trainer.epoch_steps=null", "tiles.per_image=8", *settings)
        cloudseg.load(run).predict(image)
        return sum(int((batch.amin((1, 2, 3)) > 1.5).sum()) for batch in watched if batch.shape[2] == 64)

    assert 0 < blank_inputs() < 0.15 * blank_inputs("data.skip_blank=false")


def test_where_white_is_a_class_it_is_not_taken_for_empty():
    image, labels = scene((640, 640))
    image[:, 256:], labels[:, 256:] = (255, 181, 181), 1
    tiled("set/images/a.tif", image)
    tiled("set/masks/a.tif", (labels > 0) * np.uint8(255))
    run = trained(*TILES)
    assert cloudseg.load(run).probabilities(image)[0, 100:500, 330:600].min() > 0.4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (("resize=64x64",), "data.regions=true, with resize=native tiles=random"),
        (("resize=64x64", "data.regions=true"), "Folds by region need tiles"),
        (("resize=native", "data.regions=true"), "too large to train on whole"),
        ((*TILES, "tiles.size=512x512"), "No window of 512x512 fits"),
        ((*TILES, "rule.parts=true"), "rule.parts needs whole images"),
        ((*TILES, "cache.format=lmdb"), "Remove cache.format=lmdb"),
    ],
)
def test_what_scenes_cannot_do_is_refused(settings, message, command):
    write_set()
    assert message in command("train", *NEAR, *settings, status=1)


@pytest.mark.slow
def test_the_other_commands_take_scenes(command):
    write_set()
    tiled("set/test_images/t.tif", scene(seed=5)[0])
    tiled("more/images/chip.tif", scene((100, 100), 7)[0])
    tiled("more/masks/chip.tif", (scene((100, 100), 7)[1] > 0) * np.uint8(255))
    assert "1 scene, in 25 blocks: 530x610" in command("inspect", *NEAR, *TILES)
    assert "train: 25 blocks" in command("prepare", *NEAR, *TILES)
    assert "on 25 blocks" in command("train", "-m", *NEAR, *TILES, "resize=native,0.8x", "fold=all")
    extra = trained(*TILES, "data.extra=more", "output=other")
    runs = sorted(file.parent for file in made("runs").glob("*/run.json"))
    command("submit", *runs, "--fit-weights", "--out", "blend.csv")
    command("errors", runs[0], "--every-fold")
    command("pack", extra.path, "--onnx", "--out", "pack")
    command("predict", "pack", "--images", "set/test_images", "--out", "out.csv")
    ours, theirs = (cloudseg.rle2mask(rows_of(file)[0][1], (530, 610)) for file in ("out.csv", extra.submission))
    assert ours.any() and slow_dice(ours, theirs) > 0.999


def test_a_damaged_scene_is_named_and_can_be_skipped(command):
    write_set(3)
    content = bytearray(made("set/images/s1.tif").read_bytes())
    content[200_000:201_000] = bytes(1000)
    made("set/images/s1.tif").write_bytes(content)
    assert "s1.tif: it is cut or damaged" in command("train", *NEAR, *TILES, "data.scenes=true", status=1)
    assert list(trained(*TILES, "data.scenes=true", "data.skip_bad=true").catalog.cases) == ["s0.tif", "s2.tif"]
