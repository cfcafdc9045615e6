"""A time limit ends with a scored model, at whichever step it comes, and the run can still go on exactly."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import cloudseg
from cloudseg.runtime import free_cores
from cloudseg.runtime.stopping import Stop
from cloudseg.training import pacing
from cloudseg.training.pacing import Pace, Pacer
from tests.guarantees.conftest import train
from tests.guarantees.kinds import KINDS, SETTINGS, draw_kind
from tests.helpers import same_weights

CHANGES = [[], ["fold=all"], ["trainer.final_stretch=0.5", "trainer.ema=0.5"], ["task=multiclass", "metric=iou"]]


def due_after(steps):
    """In place of `Stop.due`, which the loop asks after each step."""
    asked = itertools.count(1)
    return property(lambda stop: stop.deadline is not None and next(asked) >= steps)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.sampled(2)
def test_there_is_always_a_score_a_model_and_a_report(seed, monkeypatch):
    random = np.random.default_rng(seed)
    kind, changes = KINDS[seed % len(KINDS)], CHANGES[(seed + seed // 6) % len(CHANGES)]
    draw_kind(kind)
    settings = [*SETTINGS[kind], *changes, "trainer.epochs=4", "trainer.epoch_steps=1", f"report={seed < 2}"]
    with monkeypatch.context() as patch:
        patch.setattr(Stop, "due", due_after(random.integers(1, 6)))
        run = train(*settings, "trainer.max_minutes=5")
    assert run.score is not None and run.folder.report.exists() == (seed < 2)
    image = next((run.path.parents[1] / "set/images").iterdir())
    assert cloudseg.load(run).predict(image).shape[-2:] in [(48, 48), (48, 5)]
    resumed, unbroken = cloudseg.train(resume=run), train(*settings, "output=unbroken")
    assert same_weights(resumed, unbroken) and resumed.score == unbroken.score and not resumed.folder.cuts
    assert np.array_equal(*(cloudseg.load(each).probabilities(image) for each in (resumed, unbroken)))


def test_a_fold_of_a_few_steps_does_not_join_a_complete_one(monkeypatch):
    draw_kind("masks")
    monkeypatch.setattr(Stop, "due", due_after(8))
    run = train("fold=all", "trainer.epochs=4", "trainer.epoch_steps=1", "trainer.max_minutes=5")
    assert run.scored_folds == [0] and not run.folder.cuts and run.folder.fold(1).checkpoints[0].exists()


def test_weights_that_were_cut_short_are_not_taken_for_complete_ones():
    draw_kind("masks")
    short = train("trainer.max_minutes=0")
    started = train(f"model.init_from={short.path}")
    assert not same_weights(train("metric=iou"), short)
    assert "cut short" in str(cloudseg.compare(short, started))
    assert train(f"model.init_from={cloudseg.train(resume=short).path}").path != started.path


def test_a_machine_that_slows_down_late_still_ends_its_schedule_in_time(monkeypatch):
    draw_kind("masks")
    run, clock = train("trainer.epochs=1"), [0.0]
    monkeypatch.setattr(pacing.time, "time", lambda: clock[0])
    pacer, trainer, done = Pacer(Pace(100, 1, margin=6), run.folder), run.config.with_epochs(100).trainer, 0
    while done < trainer.epochs:
        clock[0] += 1 if done < 70 else 4
        done += 1
        trainer = pacer.after_epoch(done, trainer)
    assert 96 < clock[0] <= 106


def test_training_gives_up_a_core_that_is_taken_and_takes_it_back(monkeypatch):
    clock, threads = SimpleNamespace(now=0.0, ours=0.0, idle=0.0), [2]
    monkeypatch.setattr(
        free_cores, "time", SimpleNamespace(monotonic=lambda: clock.now, process_time=lambda: clock.ours)
    )
    monkeypatch.setattr("psutil.cpu_times", lambda percpu: [SimpleNamespace(idle=clock.idle)])
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0}, raising=False)
    monkeypatch.setattr("torch.get_num_threads", lambda: threads[-1])
    monkeypatch.setattr("torch.set_num_threads", threads.append)
    with free_cores.giving_way() as cores:
        seen = []
        for ours, idle in [(2, 0), (1.2, 0.8), (1.3, 0), (1, 0), (1, 1), (2, 6), (0.2, 0)]:
            clock.now, clock.ours, clock.idle = clock.now + 1, clock.ours + ours, clock.idle + idle
            cores.follow()
            seen.append(threads[-1])
    assert seen == [2, 2, 1, 1, 2, 2, 1] and threads[-1] == 2
