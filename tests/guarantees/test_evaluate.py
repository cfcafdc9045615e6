"""`cloudseg evaluate`, and `score` on folders, give the score that validation reports for the same images."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.system.errors import CloudsegError, CloudsegWarning
from tests.guarantees.conftest import draw, scene, train, write
from tests.guarantees.test_written_scores import reported
from tests.helpers import rows_of, slow, slow_dice, slow_encode, without_torch

NAMES = "data.values={1:car,2:tree}"


def copy_of(ids, root):
    for name in ids:
        for folder in ("images", "masks"):
            Path(root, folder).mkdir(parents=True, exist_ok=True)
            shutil.copy(f"set/{folder}/{name}", f"{root}/{folder}")


@pytest.mark.parametrize("ignores", [slow(False), True])
@pytest.mark.parametrize(
    ("task", "metric"),
    [
        ("multilabel", "dice"),
        ("multiclass", "iou"),
        ("instances", "object_ap"),
        slow("multilabel", "object_f2"),
        slow("objects", "object_ap"),
    ],
)
def test_held_out_images_score_what_validation_reported(task, metric, ignores, command):
    draw(classes=2, test=0)
    for number in range(8 if ignores else 0):
        write(f"set/masks/{number}.png", np.where(np.arange(32) < 4, 255, scene(number, 2)[1]).astype(np.uint8))
    ignore = ["data.ignore=255"] if ignores else []
    run = train(f"task={task}", f"metric={metric}", NAMES, *ignore)
    copy_of(run.image_scores.index, "held-out")
    result = json.loads(command("evaluate", run.path, "--data", "held-out", "--json"))
    assert (result["metric"], result["images"], result["trained_on"]) == (metric, 4, 0)
    assert result["low"] <= result["score"] == pytest.approx(reported(run)) and result["score"] <= result["high"]

    command("predict", run.path, "--images", "held-out/images", "--out", "out", "--overlay")
    scored = command("score", "out", "held-out/masks", "--metric", metric, NAMES, *ignore)
    assert float(scored) == pytest.approx(reported(run), abs=6e-5)


def test_each_class_and_image_is_counted_as_by_hand(command):
    draw(classes=2, test=0)
    run = train("data.classes=[car,tree,'<b>absent']", "data.values={1:car,2:tree}")
    draw("new", classes=2, first=50, count=5, test=0)
    masks = np.array(cloudseg.load(run).predict([scene(50 + number, 2)[0] for number in range(5)])) > 0
    true = np.array([[scene(50 + number, 2)[1] == value for value in (1, 2, 3)] for number in range(5)])
    result = cloudseg.evaluate(run, data="new")
    ours, theirs = masks[:, 1], true[:, 1]
    both = (ours & theirs).sum()
    right = {"iou": both / (ours | theirs).sum(), "precision": both / ours.sum(), "recall": both / theirs.sum()}
    right |= {"dice": slow_dice(ours, theirs), "score": np.mean(list(map(slow_dice, ours, theirs)))}
    assert result.to_dict()["by_class"]["tree"] == pytest.approx(right)
    assert result.to_dict()["by_class"]["<b>absent"]["recall"] is None
    assert result.image_scores["score[tree]"].tolist() == pytest.approx(list(map(slow_dice, ours, theirs)))
    assert cloudseg.evaluate(run, data="new", metric="global_dice").score == pytest.approx(slow_dice(masks, true))

    assert f"Dice {result.score:.4f} (95% interval" in command("evaluate", run.path, "--data", "new")
    assert [float(row[1]) for row in rows_of("runs/evaluation/images.csv")] == result.image_scores.score.tolist()
    report = Path("runs/evaluation/report.html").read_text()
    assert report.count("data:image/jpeg") == len(result.image_scores) and "<b>absent" not in report


def test_images_that_a_run_or_its_pack_has_learned_from_are_left_out(command):
    draw(test=0)
    draw("extra", first=50, count=2, test=0)
    run = train("data.extra=extra")
    command("pack", run.path, "--out", "pack")
    for model in (run, "pack"):
        table = cloudseg.evaluate(model, data="set", include_seen=True).image_scores
        honest = cloudseg.evaluate(model, data="set")
        assert set(honest.image_scores.index) == set(run.image_scores.index) and "Left out" in str(honest)
        assert set(table.index[~table.trained_on]) == set(run.image_scores.index)
        with pytest.raises(cloudseg.CloudsegError, match="learned from every image"):
            cloudseg.evaluate(model, data="extra")


@pytest.mark.parametrize(
    ("images", "masks"),
    [("{}/images", "{}/masks"), ("{}", "{}annot"), ("images/{}", "masks/{}"), ("{}_images", "{}_masks")],
)
@pytest.mark.parametrize("split", ["val", "test"])
@pytest.mark.sampled(3)
def test_a_split_is_found_in_each_layout(images, masks, split, run):
    for number, name in enumerate(["train", "train", "val", "test", "test"], 50):
        write(f"new/{images.format(name)}/{number}.png", scene(number)[0])
        write(f"new/{masks.format(name)}/{number}.png", scene(number)[1] * 255)
    ids = cloudseg.evaluate(run, data="new", split=split).image_scores.index
    assert [Path(name).stem for name in ids] == {"val": ["52"], "test": ["53", "54"]}[split]
    with pytest.raises(CloudsegError, match="no labelled split named other"):
        cloudseg.evaluate(run, data="new", split="other")


def test_every_form_of_labels_gives_one_score(run):
    draw("new", first=50, count=3, test=0)
    right = cloudseg.evaluate(run, data="new").score
    images, masks = map(np.array, zip(*map(scene, range(50, 53))))
    np.savez("new.npz", images=images, masks=masks[:, None])
    draw("ones", first=50, count=3, test=0, values=[0, 1])
    shutil.copytree("new/images", "table/images")
    rows = "".join(f"{50 + number}.png,{slow_encode(mask)}\n" for number, mask in enumerate(masks))
    Path("table/train.csv").write_text("ImageId,EncodedPixels\n" + rows)
    assert [cloudseg.evaluate(run, data=each).score for each in ("new.npz", "ones", "table")] == [right] * 3


def test_frames_without_labels_are_neighbours_and_are_not_scored():
    draw(test=0)
    Path("set/images/b").mkdir()
    Path("set/masks/b").mkdir()
    for number in range(4):
        for folder in ("images", "masks"):
            shutil.move(f"set/{folder}/{number}.png", f"set/{folder}/b")
    run = train("data.frames=3")
    draw("new", first=50, count=4, test=0)
    whole = cloudseg.evaluate(run, data="new").image_scores.score
    Path("new/masks/51.png").unlink()
    assert cloudseg.evaluate(run, data="new", unlisted="skip").image_scores.score.equals(whole.drop("51.png"))


def test_mistakes_are_named(run, command):
    draw("new", first=50, count=3, test=0)
    evaluate = "evaluate", run.path, "--data"
    assert "does not exist" in command(*evaluate, "nowhere", status=1)
    assert "data.window cannot be set here" in command(*evaluate, "new", "data.window=[0,9]", status=1)
    assert "Found no labels" in command(*evaluate, "set/test_images", status=1)
    Path("new/images/50.png").write_bytes(Path("new/images/50.png").read_bytes()[:200])
    assert "50.png" in (said := command(*evaluate, "new", status=1)) and "data.skip_bad=true" in said
    with pytest.warns(CloudsegWarning, match="Skipped 1 bad image"):
        assert "on 2 images" in command(*evaluate, "new", "data.skip_bad=true")
    command("predict", run.path, "--images", "set/test_images", "--out", "out")
    assert "no prediction for 8 masks" in command("score", "out", "set/masks", status=1)
    assert "two folders" in command("score", run.submission, "set/masks", status=1)


@pytest.mark.slow
def test_an_onnx_pack_is_evaluated_without_torch(run, command):
    draw("new", first=50, count=3, test=0)
    command("pack", run.path, "--out", "pack", "--onnx")
    printed = without_torch("import cloudseg; print(cloudseg.evaluate('pack', data='new').score)")
    assert float(printed) == pytest.approx(cloudseg.evaluate(run, data="new").score, abs=2e-3)


@pytest.mark.filterwarnings("ignore::cloudseg.system.errors.CloudsegWarning")
def test_the_test_score_follows_the_rule():
    draw(test=0)
    draw("other", first=50, count=4, test=0)
    first = train("fold=full", "data.test=other").test_score
    train("fold=all")
    run = train("fold=full", "data.test=other")
    assert first != run.test_score == cloudseg.evaluate(run, data="other").score


def test_a_test_split_with_labels_of_another_format_is_predicted_once(monkeypatch):
    """YOLO's tools turn photos upright and mask files do not, which matters only if a photo has an orientation."""
    draw("set/train", test=0)
    Path("set/test/labels").mkdir(parents=True)
    for seed in (20, 21):
        write(f"set/test/images/{seed}.png", scene(seed)[0])
        Path(f"set/test/labels/{seed}.txt").write_text("0 0.03 0.1 0.28 0.1 0.28 0.4 0.03 0.4\n")
    with monkeypatch.context() as patch:
        patch.setattr("cloudseg.packs.evaluator.segmenter_of", None)
        run = train("data.test=test")
    assert (
        run.test_score == pytest.approx(cloudseg.evaluate(run, data="set", split="test").score) and run.test_score > 0
    )
