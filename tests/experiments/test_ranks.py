"""Several processes, on gloo. Each test starts real workers."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

import cloudseg
from cloudseg import CloudsegError
from cloudseg.runs.find import find_runs
from cloudseg.runs.run import Run
from cloudseg.scoring.metrics import DICE, score_of
from cloudseg.scoring.predictions import PredictionFile
from tests.helpers import PROJECT, box, finish, noise, only_run, same_weights, save, start, wait_for, weights

TWO = ["trainer.devices=2", "trainer.strategy=ddp"]


def assert_close(a, b, fold=0):
    a, b = weights(a, fold), weights(b, fold)
    for name in a:
        assert np.allclose(a[name], b[name], atol=2e-4), name


def test_two_ranks_make_the_updates_of_one(tiny, cli):
    # An odd batch, in two parts on each rank; with BatchNorm synchronised, or with none.
    sweep = [
        "-m",
        *tiny,
        "model.args.dropout=0",
        "trainer.batch_size=5",
        "trainer.sync_batchnorm=true",
        "model.args.norm=false,true",
        "trainer.head_start=3",
    ]
    assert cli("train", *sweep, "output=one")[0] == 0
    status, printed = cli("train", *sweep, *TWO, "output=two")
    assert status == 0 and "2 ranks" in printed and printed.count("epoch 2/2") == 2
    for one, two in zip(find_runs(["one"]), find_runs(["two"]), strict=True):
        assert_close(one, two)
        assert one.folder.fold(0).read_log()[0]["loss"] == pytest.approx(
            two.folder.fold(0).read_log()[0]["loss"], abs=1e-5
        )


@pytest.mark.slow
def test_every_image_counts_once_and_the_saved_model_gives_the_logged_dice(tiny, scenes):
    """Folds of 5, 1 and 12 images, one after another in one process group, with BatchNorm and an idle layer."""
    Path("folds.csv").write_text("image,fold\n" + "".join(f"{n:04},{(n > 4) + (n > 5)}\n" for n in range(18)))
    run = cloudseg.train(
        *tiny, *TWO, "fold=all", "data.folds_file=folds.csv", "trainer.accumulate=2", "trainer.epochs=6"
    )
    logged = [run.folder.fold(fold).read_log()[-1]["dice"] for fold in range(3)]
    by_fold = [run.scores([fold]) for fold in range(3)]
    assert run.summary["images"] == 18 and [len(each.catalog) for each in by_fold] == [5, 1, 12]
    assert logged == pytest.approx([score_of(DICE, each.dice[1]) for each in by_fold])
    (predictor,) = cloudseg.load(run).predictors
    predictor.backend.forward.networks = predictor.backend.forward.networks[:1]
    for row, again in enumerate(predictor.predict(cloudseg.prepare(scenes, (32, 48)).subset(range(5)))):
        assert np.abs(again.maps.astype(int) - PredictionFile(run.folder.fold(0).predictions)[row].maps).max() <= 1


@pytest.mark.slow
def test_two_ranks_on_arrays_lmdb_and_frames_and_with_unused_parameters(tiny, scenes, tmp_path):
    from cloudseg.experiments.sweep import train
    from cloudseg.pipeline import planned

    store = cloudseg.prepare(scenes, (32, 48))
    np.savez("arrays.npz", images=[image for image, _ in store], masks=[masks for _, masks in store])
    for n in range(18):
        save(tmp_path / "video" / "images" / str(n // 6) / f"{n}.png", noise((16, 24), n))
        save(tmp_path / "video" / "masks" / str(n // 6) / f"{n}.png", box((16, 24), 2, 2, 9, 4 + n))
    idle = [
        "model.arch=Unet",
        "backbone.name=efficientnet-b0",
        "backbone.pretrained=false",
        "model.head=true",
        "loss.head=0",
    ]
    arms = {
        "arrays": ["data.root=arrays.npz"],
        "lmdb": ["cache.format=lmdb", "tiles=grid", "tiles.size=32x32"],
        "frames": ["data.root=video", "data.frames=3"],
        "idle": [*idle, "model.args.decoder_attention_type=scse", "trainer.epochs=1", "trainer.sync_batchnorm=true"],
    }
    outcome = train({name: planned([*tiny, *TWO, *extra]) for name, extra in arms.items()})
    assert not outcome.failed and [run.summary["images"] for run in outcome.runs] == [6] * 4
    assert weights(outcome.runs[2])["body.encoder.0.weight"].shape[1] == 9


@pytest.mark.slow
def test_a_queue_trains_each_fold_as_one_device_would(tiny, cli):
    status, printed = cli("train", "-m", *tiny, "fold=all", "trainer.devices=2", "model.args.dropout=0.1,7")
    assert status == 1 and "2 ranks" not in printed and "Arm model.args.dropout=7 failed" in printed
    alone = cloudseg.train(*tiny, "fold=all", "model.args.dropout=0.1", "output=alone")
    assert all(same_weights(Path("runs") / alone.path.name, alone, fold) for fold in range(3))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "message"),
    [("raise", "(?s)^Rank 1 failed.*the original trouble"), ("kill", "^Rank 1 was killed by SIGKILL")],
)
def test_when_one_rank_dies_all_stop_and_its_error_is_shown(tiny, fault, message, monkeypatch):
    monkeypatch.setenv("FAULT", fault)
    before = set(psutil.Process().children())  # Other tests leave multiprocessing's resource tracker running.
    with pytest.raises(CloudsegError, match=message):
        cloudseg.train(*tiny, *TWO, "model.arch=tests.plugins.Faulty")
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in set(psutil.Process().children()) - before)


@pytest.mark.slow
def test_two_ranks_save_on_sigterm_and_resume_to_the_same_weights(tiny):
    command = [*tiny, *TWO, "model.arch=tests.plugins.Faulty", "trainer.epochs=12"]
    process = start(*command, "trainer.save_seconds=0", env=os.environ | {"FAULT": "slow"})
    wait_for(lambda: any(Path("runs").glob("*/fold-0/checkpoint.pt")), process)
    process.terminate()
    assert "Stopped by SIGTERM" in finish(process, 128 + signal.SIGTERM) and Run(only_run("runs")).dice is None
    assert same_weights(cloudseg.train(*command), cloudseg.train(*command, "output=unbroken"))


@pytest.mark.slow
def test_torchrun(tiny):
    command = [*tiny, "model.args={norm:false,dropout:0}", "fold=all", "cache.dir=cache"]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    result = subprocess.run([*launcher, PROJECT / "train.py", *command], capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    assert (
        result.stdout.count("2 ranks") == 3
        and result.stdout.count("Preparing 18") == result.stdout.count("Submission:") == 1
    )
    assert_close(only_run("runs"), cloudseg.train(*command, "output=one"), fold=2)


@pytest.mark.slow
def test_a_sweep_through_submitit(tiny):
    launcher = ["hydra/launcher=submitit_local", "hydra.launcher.timeout_min=10"]
    printed = finish(start("-m", *tiny, "model.args.dropout=0.1,7,0.2", "output=runs [é]", *launcher), status=1)
    assert "Arm model.args.dropout=7 failed" in printed and "2 arms (sets of settings) that differ" in printed
    assert Path("runs [é]/report.html").exists()


@pytest.mark.gpu
@pytest.mark.parametrize("devices", [1, 2])
def test_training_on_gpus_matches_the_cpu(tiny, devices):
    if torch.cuda.device_count() < devices:
        pytest.skip("NCCL needs two cards")
    command = [*tiny, "model.args={norm:false,dropout:0}", "trainer.precision=fp32", "augment=flips"]
    gpu = cloudseg.train(*command, "trainer.accelerator=cuda", f"trainer.devices={devices}")
    cpu = cloudseg.train(*command, "output=cpu")
    assert gpu.folder.fold(0).read_log()[-1]["loss"] == pytest.approx(
        cpu.folder.fold(0).read_log()[-1]["loss"], rel=0.01
    )
    assert gpu.submission.exists()
