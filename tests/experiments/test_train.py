import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

import cloudseg
from cloudseg import CloudsegError
from cloudseg.experiments.bench import Costs, advice
from cloudseg.overrides.compose import to_config
from cloudseg.runs.run import Run
from cloudseg.scoring.predictions import PredictionFile
from cloudseg.training.feed import policy_for
from tests.helpers import TINY, box, data_set, noise, same_weights, save, slow_decode, slow_dice, slow_encode, weights


def all_rows(path):
    with Path(path).open() as file:
        return list(csv.reader(file))


def test_a_run_folder(tiny, scenes, capsys):
    run = cloudseg.train(*tiny, "trainer.tensorboard=true")
    assert {"config.yaml", "submission.csv", "summary.json"} <= {each.name for each in run.path.iterdir()}
    assert {each.name for each in (run.path / "fold-0").iterdir()} == {
        "model.safetensors",
        "checkpoint.pt",
        "counts.npz",
        "hashes.json",
        "log.csv",
        "oof.zip",
        "tensorboard",
    }
    summary = json.loads((run.path / "summary.json").read_text())
    assert (summary["format_version"], summary["dice"], summary["images"]) == (1, run.dice, 6)
    assert torch.load(run.path / "fold-0" / "checkpoint.pt", weights_only=True)["progress"]["step"] == 6
    assert [row[0] for row in all_rows(run.submission)] == [
        row[0] for row in all_rows(scenes / "sample_submission.csv")
    ]
    printed = capsys.readouterr().out
    assert all(words in printed for words in ["epoch 2/2  loss", "images/s", "data wait", "all empty", "Gravel"])


def test_the_plain_score_is_the_competitions_metric_on_the_saved_model(tiny, scenes):
    run = cloudseg.train(*tiny, "trainer.epochs=12")
    rows, store = np.flatnonzero(run.folds == 0), cloudseg.prepare(scenes, (32, 48))
    truth, scores = dict(all_rows(scenes / "train.csv")), []
    for row, found in zip(rows, cloudseg.load(run).predictors[0].predict(store.subset(rows))):
        assert np.array_equal(found.maps, PredictionFile(run.folder.fold(0).predictions)[row].maps)
        for label, plane in zip(store.classes, found.maps):
            true = slow_decode(truth[f"{store.ids[row]}_{label}"], (140, 210))
            true = true[((np.arange(350) + 0.5) * 0.4).astype(int)][:, ((np.arange(525) + 0.5) * 0.4).astype(int)]
            scores.append(slow_dice(cv2.resize(plane, (525, 350)) / 255 > 0.5, true))
    assert any(0 < each < 1 for each in scores)
    assert (
        np.mean(scores)
        == pytest.approx(run.summary["dice_plain"])
        == pytest.approx(run.folder.fold(0).read_log()[-1]["dice"])
    )


@pytest.mark.parametrize("setting", ["downsample=stride", "downsample=area", "tiles=grid"])
@pytest.mark.parametrize(("header", "order"), [("ImageId,EncodedPixels", "F"), ("img,rle_mask", "C")])
@pytest.mark.sampled(2)
def test_it_learns_and_submits_each_image_at_its_own_size(setting, header, order, tmp_path, cli):
    tables = {"train": [header], "test": [header]}
    for n in range(15):
        split, size = "train" if n < 12 else "test", (48 + 4 * n, 96 - 2 * n)
        mask = box(size, 4 + n, 30 - n, 40, 60)
        save(tmp_path / f"{split}_images" / f"{n}.png", (noise(size, n) // 4 + mask[..., None] * 150).astype(np.uint8))
        tables[split].append(f"{n},{slow_encode(mask, order)}")
    Path("train.csv").write_text("\n".join(tables["train"]))
    Path("truth.csv").write_text("\n".join(tables["test"]))
    Path("sample_submission.csv").write_text(f"{header}\n14,1 1\n12,1 1\n13,1 1\n")
    tiles = ["resize=native", "tiles.size=32x32", "trainer.epochs=3"] if "tiles" in setting else ["trainer.epochs=20"]
    run = cloudseg.train("data.root=.", *TINY, setting, *tiles)
    assert [row[0] for row in all_rows(run.submission)] == [header.split(",")[0], "14", "12", "13"]
    assert run.dice > 0.9 and float(cli("score", run.submission, "truth.csv")[1].split()[-1]) > 0.9


def test_the_last_epochs_are_flipped_but_not_blurred():
    config = to_config(["trainer.epochs=8"])
    policies = [policy_for(config.augment, config.trainer, epoch) for epoch in range(8)]
    assert [(each.rotate, each.hflip) for each in policies] == [(20, 0.5)] * 6 + [(0, 0.5)] * 2
    assert policy_for(config.augment, replace(config.trainer, epochs=1), 0).rotate == 20


def test_severstals_second_sample(tiny, tmp_path):
    names = [f"{n}.png" for n in range(4)]
    data_set(tmp_path, "ImageId,ClassId,EncodedPixels\n0.png,1,1 4\n1.png,2,1 4", names)
    save(tmp_path / "test_images" / "t.png", noise((4, 6)))
    Path("sample_submission.csv").write_text("ImageId,EncodedPixels,ClassId\nt.png,1 24,0\n")
    rows = all_rows(cloudseg.train(*tiny, "data.root=.").submission)
    assert [row[::2] for row in rows] == [["ImageId", "ClassId"], ["t.png", "1"], ["t.png", "2"]]


def test_the_hash_covers_the_experiment_and_not_its_circumstances(tiny, scenes, capsys):
    first = cloudseg.train(*tiny)
    model = first.folder.fold(0).model.stat().st_mtime_ns
    shutil.copytree(scenes, "elsewhere")
    circumstances = ["data.root=elsewhere", "cache.format=lmdb", "trainer.precision=bf16", "trainer.max_minutes=9"]
    again = cloudseg.train(*tiny, *circumstances, "fold=all")
    assert again.path == first.path and again.summary["folds"] == [0, 1, 2]
    assert (
        first.folder.fold(0).model.stat().st_mtime_ns == model
        and "1 of 3 folds already finished" in capsys.readouterr().out
    )
    assert not np.array_equal(*(weights(again, fold)["body.idle.weight"] for fold in (0, 1)))  # Never trained.
    other = cloudseg.train(*tiny, "seed=1")
    assert other.path != first.path and np.array_equal(other.folds, first.folds)


@pytest.mark.parametrize("setting", ["cache.format=lmdb", "cache.format=none", "trainer.validate_every=5"])
def test_what_is_not_in_the_hash_does_not_change_the_weights(setting, tiny):
    assert same_weights(cloudseg.train(*tiny), cloudseg.train(*tiny, setting, "output=other"))


def test_changing_only_prediction_reuses_the_weights(tiny, capsys):
    plain, flipped = cloudseg.train(*tiny), cloudseg.train(*tiny, "predict.flips=true")
    assert plain.path != flipped.path and same_weights(plain, flipped)
    assert capsys.readouterr().out.count("epoch 1/2") == 1
    assert plain.folder.fold(0).predictions.read_bytes() != flipped.folder.fold(0).predictions.read_bytes()


def test_a_group_column_and_own_folds(tiny, tmp_path):
    table = "ImageId,EncodedPixels,Site\n" + "".join(f"{n},1 4,{'ab'[n // 3]}\n" for n in range(6))
    data_set(tmp_path, table, [f"{n}.png" for n in range(6)])
    grouped = cloudseg.train(*tiny, "data.root=.", "data.group_column=site", "folds=2")
    assert grouped.folds.tolist() in ([0, 0, 0, 1, 1, 1], [1, 1, 1, 0, 0, 0])
    Path("mine.csv").write_text("image,fold\n" + "".join(f"{n},{n % 2}\n" for n in range(6)))
    assert cloudseg.train(*tiny, "data.root=.", "data.folds_file=mine.csv").folds.tolist() == [0, 1] * 3


def test_five_images_at_a_batch_of_two_finish_with_deeplab(tiny, tmp_path):
    data_set(tmp_path, "id,rle\n" + "".join(f"{n},1 4\n" for n in range(6)), [f"{n}.png" for n in range(6)])
    model = ["model.arch=DeepLabV3Plus", "backbone.name=tu-test_resnet", "backbone.pretrained=false"]
    run = cloudseg.train(*tiny, "data.root=.", *model, "folds=6", "trainer.batch_size=2", "trainer.accumulate=2")
    assert run.summary["images"] == 1 and run.folder.fold(0).read_log()[-1]["step"] == 4


def test_a_start_from_another_run_and_its_leak_check(tiny):
    small = cloudseg.train(*tiny)
    start = [*tiny, f"model.init_from={small.path}", "resize=64x96", "trainer.lr=0"]
    assert np.array_equal(*(weights(run)["body.decoder.1.weight"] for run in (small, cloudseg.train(*start))))
    for change, cause in [
        ("folds=2", "would leak"),
        ("fold=1", "has not finished fold 1"),
        ("model.args.norm=false", "does not fit"),
    ]:
        with pytest.raises(CloudsegError, match=cause):
            cloudseg.train(*start, change)


def test_a_failed_arm_is_reported_at_once_and_the_others_go_on(tiny, cli):
    status, printed = cli("train", *tiny, "model.args.dropout=0.1,7,0.2", "-m", "fold=all")
    assert (
        status == 1 and "1 arm failed" in printed and "2 arms (sets of settings) that differ in: model.args" in printed
    )
    assert printed.index("Arm model.args.dropout=7 failed") < printed.index("model.args.dropout=0.2 fold 0")
    status, printed = cli("train", "-m", *tiny, "model.args.dropout=0.1,0.2", "fold=all")
    assert status == 0 and "epoch" not in printed and Path("runs/report.html").exists()


def test_a_bad_sample_is_refused_before_training(tiny, scenes):
    Path("s.csv").write_text("Image_Label,EncodedPixels\nnone.jpg_Fish,\n0018.jpg_Cod,")
    with pytest.raises(CloudsegError, match="(?s)none.jpg_Fish.*missing.*'Cod'"):
        cloudseg.train(*tiny, "data.sample=s.csv")
    assert not Path("runs").exists()


def test_a_newer_format_is_refused_by_name(tiny):
    facts = cloudseg.train(*tiny).path / "run.json"
    facts.write_text(facts.read_text().replace('"format_version": 2', '"format_version": 99'))
    with pytest.raises(CloudsegError, match="format version 99.*Upgrade"):
        Run(facts.parent)


def test_bench_names_the_bottleneck(tiny, cli, monkeypatch):
    monkeypatch.setattr("cloudseg.experiments.bench._MODEL_SECONDS", 0.05)
    monkeypatch.setattr("cloudseg.experiments.bench._STAGE_SECONDS", 0.05)
    status, printed = cli("bench", *tiny, "cache.dir=cache")
    stages = [
        "read",
        "decode",
        "resize",
        "gather",
        "transfer",
        "augment",
        "model step",
        "384x576",
        "15.9 MB",
        "of 12 items",
    ]
    assert status == 0 and all(stage in printed for stage in stages) and not list(Path("cache").glob("*/store.json"))


@pytest.mark.parametrize(
    ("costs", "settings", "cure"),
    [
        ((3, 1, 2), [], "cache.dir"),
        ((0, 3, 2), ["cache.format=none"], "cache.format=memmap"),
        ((0, 3, 2), ["augment=distort"], "augment=default"),
        ((0, 1, 2), [], "model=light"),
    ],
)
def test_bench_advice(costs, settings, cure):
    assert cure in advice(Costs(*costs, on_gpu=True), to_config(settings), "fp16")


@pytest.mark.real_data
@pytest.mark.weights
def test_real_files_to_a_valid_submission(real_data, cli):
    root = real_data / "clouds-fullsize"
    run = cloudseg.train(f"data.root={root}", "resize=64x96", "trainer.epochs=1")
    assert cli("check", run.submission, "--sample", root / "sample_submission.csv")[0] == 0


@pytest.mark.slow
def test_the_demo_beats_predicting_nothing(cli):
    status, printed = cli("train", "resize=64x96")
    (summary,) = (json.loads(path.read_text()) for path in Path("runs").glob("demo-*/summary.json"))
    assert status == 0 and "were not found" in printed and "kaggle competitions download" in printed
    assert summary["dice_plain"] > summary["dice_empty"] + 0.15
