"""Nothing is lost: however a run is stopped, the same command ends with the same weights."""

import errno
import os
import random
import shutil
import signal
import time
from pathlib import Path

import pytest

import cloudseg
from cloudseg import CloudsegError
from cloudseg.system.errors import CloudsegWarning
from cloudseg.system.files import locked
from cloudseg.training import checkpoint
from tests.helpers import finish, only_run, same_weights, start, wait_for

ONE_STEP = "trainer.max_minutes=0"


@pytest.fixture
def command(tiny):
    return [*tiny, "model.arch=tests.plugins.Faulty", "trainer.epochs=3", "trainer.ema=0.9", "augment=colour"]


@pytest.fixture
def unbroken(command):
    return cloudseg.train(*command, "output=unbroken")


@pytest.mark.parametrize(
    "extra",
    [[], ["trainer.precision=fp16"], ["augment=distort"], ["tiles=random", "tiles.size=16x16", "tiles.per_image=1"]],
)
@pytest.mark.sampled(3)
def test_stopping_after_every_step_changes_nothing(command, extra, capsys):
    steps = [cloudseg.train(*command, *extra, ONE_STEP).folder.fold(0).cut for _ in range(9)]
    assert (
        steps == [*((step, 9) for step in range(1, 9)), None]
        and "Stopped by trainer.max_minutes" in capsys.readouterr().out
    )
    run, unbroken = cloudseg.train(*command, *extra), cloudseg.train(*command, *extra, "output=unbroken")
    assert same_weights(run, unbroken) and run.submission.read_text() == unbroken.submission.read_text()
    losses = [[epoch["loss"] for epoch in each.folder.fold(0).read_log()] for each in (run, unbroken)]
    assert losses[0] == pytest.approx(losses[1])


@pytest.mark.parametrize(
    "damage", [lambda content: content[:999], lambda content: content[:3000] + b"bad" + content[3003:]]
)
def test_a_damaged_checkpoint_falls_back_on_the_one_before(command, unbroken, damage):
    for _ in range(3):
        latest, previous = cloudseg.train(*command, ONE_STEP).folder.fold(0).checkpoints
    good = previous.read_bytes()
    for file in (latest, previous):
        file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(CloudsegError, match="previous.pt is damaged.*Delete it"):
        cloudseg.train(*command)
    previous.write_bytes(good)
    with pytest.warns(CloudsegWarning, match="checkpoint.pt is damaged"):
        assert same_weights(cloudseg.train(*command), unbroken)


def test_a_full_disk_keeps_the_last_checkpoint(command, unbroken, monkeypatch):
    latest = cloudseg.train(*command, ONE_STEP).folder.fold(0).checkpoints[0]
    before, fsync = latest.read_bytes(), os.fsync

    def full(descriptor):
        if os.fstat(descriptor).st_size > 5000:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(CloudsegError, match="checkpoint.pt: the disk is full"):
        patch.setattr(os, "fsync", full)
        cloudseg.train(*command)
    assert latest.read_bytes() == before and not list(latest.parent.glob(".*.part"))
    assert same_weights(cloudseg.train(*command), unbroken)


@pytest.mark.parametrize(
    ("fault", "message"), [("nan", "not finite.*trainer.lr"), ("memory", "out of memory.*trainer.accumulate=2")]
)
def test_divergence_and_lack_of_memory_stop_with_the_cure(command, unbroken, fault, message, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(CloudsegError, match=message):
        patch.setenv("FAULT", fault)
        cloudseg.train(*command, "trainer.save_seconds=0")
    assert same_weights(cloudseg.train(*command), unbroken)


def slow():
    return {"env": os.environ | {"FAULT": "slow"}}


def saved():
    return any(Path("runs").glob("*/fold-0/checkpoint.pt"))


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_a_signal_saves_and_says_how_to_go_on(command, unbroken, number):
    process = start(
        *command, "trainer.save_seconds=0", **slow(), preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    wait_for(saved, process)
    process.send_signal(number)
    printed = finish(process, 128 + number)
    assert f"Stopped by {number.name}" in printed and "same command" in printed and "Traceback" not in printed
    assert same_weights(cloudseg.train(*command), unbroken)


@pytest.mark.slow
def test_kills_at_random_moments(command, unbroken):
    """`python -m benchmarks.kills` does this twenty times."""
    moments = random.Random(0)
    for sign in ("cache/.*", "runs/*/fold-0/checkpoint.pt", "runs/*/fold-0/model.safetensors"):
        process = start(*command, "trainer.save_seconds=0", "cache.dir=cache", **slow())
        wait_for(lambda sign=sign: any(Path().glob(sign)), process)
        time.sleep(moments.uniform(0, 0.03))
        process.kill()
        finish(process, -9)
    run = cloudseg.train(*command, "cache.dir=cache")
    assert same_weights(run, unbroken) and run.submission.read_text() == unbroken.submission.read_text()


@pytest.mark.slow
def test_two_copies_of_a_command_share_one_run(command, unbroken):
    printed = [finish(process) for process in [start(*command, "cache.dir=cache", **slow()) for _ in range(2)]]
    assert "".join(printed).count("epoch 3/3") == 1 and same_weights(only_run("runs"), unbroken)


def test_a_fold_that_is_made_again_is_scored_and_submitted_again(command):
    run = cloudseg.train(*command)
    before = run.summary["dice_plain"], run.submission.stat().st_mtime_ns
    shutil.rmtree(run.folder.fold(0).path)
    run = cloudseg.train(*command, "trainer.accumulate=2")
    assert run.summary["dice_plain"] != before[0] and run.submission.stat().st_mtime_ns != before[1]


def test_the_time_limit_ends_a_wait_for_another_copy(command):
    run = cloudseg.train(*command, ONE_STEP)
    with locked(run.folder.fold(0).path):
        assert cloudseg.train(*command, ONE_STEP).dice == run.dice
    assert checkpoint.load(run.folder.fold(0))[0].step == 1
