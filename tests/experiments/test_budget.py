"""`trainer.epochs=auto`. The machine's speed is made up, so nothing here depends on timing."""

import pytest

import cloudseg
from cloudseg import CloudsegError
from cloudseg.added.training_data import TrainingData
from cloudseg.experiments import time_limit as budget
from cloudseg.experiments.speed import measure
from cloudseg.experiments.time_limit import Cost, cost_of, epochs_within
from cloudseg.pipeline import planned
from cloudseg.runs.find import find_runs
from cloudseg.runtime.speed import Speed
from cloudseg.system.errors import CloudsegWarning
from tests.helpers import same_weights

AUTO = ["trainer.epochs=auto", "trainer.max_minutes=1000", "fold=all"]


@pytest.fixture
def seconds_an_image(monkeypatch):
    """The seconds that an image seems to take. At 400, three folds of 12 images take 240 minutes an epoch."""
    setting = [400]
    monkeypatch.setattr(budget, "measure", lambda *arguments: Speed(0, setting[0], 0, 0, 0))
    return setting


def test_the_cost_and_the_epochs_by_hand():
    speed = Speed(start=2, training=0.01, validation=0.004, prediction=0.02, features=0.03, view=0.004)
    cost = cost_of(speed, trained_on=4000, held_out=1000, test=200, folds=5, validate_every=2, test_passes=2)
    assert cost == Cost(fixed=10 + 20, each_epoch=40 + 2, submission=3 + 2 * (6 + 4))
    assert epochs_within(600, [cost], [None], at_once=1) == (510 - 53) // 42
    assert epochs_within(600, [cost], [None], at_once=2) == (510 - 38) // 21
    assert epochs_within(600, [cost, cost], [None, 3], at_once=1) == (510 - 106 - 126) // 42
    assert epochs_within(60, [cost], [None], at_once=1) == 0


def test_a_last_batch_that_is_left_out_costs_no_time(tiny, seconds_an_image):
    # Of a fold's 12 images, 8 are trained on in an epoch, which then takes 160 of the 850 minutes that are planned.
    assert cloudseg.train(*tiny, *AUTO, "trainer.batch_size=8").folder.epochs == 5


def test_it_trains_as_that_number_of_epochs_would(tiny, seconds_an_image):
    run = cloudseg.train(*tiny, *AUTO)
    assert run.folder.epochs == 3 and same_weights(run, cloudseg.train(*tiny, "trainer.epochs=3"))


def test_resuming_keeps_the_schedule_on_a_machine_of_another_speed(tiny, seconds_an_image, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("cloudseg.runtime.stopping.Stop.due", True)
        assert list(cloudseg.train(*tiny, *AUTO).folder.cuts) == ["0"]
    seconds_an_image[0] = 100
    run = cloudseg.train(*tiny, *AUTO)
    assert [len(run.folder.fold(fold).read_log()) for fold in range(3)] == [3] * 3
    assert cloudseg.train(*tiny, *AUTO, "predict.flips=true").folder.epochs == 3  # It takes the same weights.


def test_the_minutes_are_hashed_with_auto_alone(tiny, seconds_an_image):
    for epochs in ("auto", 1):
        for minutes in (400, 600):
            cloudseg.train(*tiny, *AUTO, f"trainer.epochs={epochs}", f"trainer.max_minutes={minutes}")
    assert [run.folder.epochs for run in find_runs(["runs"])] == [1, 2, 1]


def test_arms_share_the_time_and_one_schedule(tiny, cli, seconds_an_image):
    seconds_an_image[0] = 200
    assert cli("train", "-m", *tiny, *AUTO, "downsample=area,stride")[0] == 0
    assert [run.folder.epochs for run in find_runs(["runs"])] == [3, 3]


def test_seeds_with_other_schedules_are_pointed_out(tiny, cli, seconds_an_image):
    for seed, seconds_an_image[0] in enumerate([400, 600]):
        cloudseg.train(*tiny, *AUTO, f"seed={seed}")
    status, printed = cli("compare", "runs")
    assert status == 0 and "different numbers of epochs: 2, 3" in printed


def test_too_little_time_and_no_limit(tiny, seconds_an_image):
    with pytest.warns(CloudsegWarning, match="Not even one epoch"):
        assert cloudseg.train(*tiny, *AUTO, "trainer.max_minutes=100").folder.epochs == 1
    with pytest.raises(CloudsegError, match="Add trainer.max_minutes"):
        cloudseg.train(*tiny, "trainer.epochs=auto")


@pytest.mark.parametrize("extra", [[], ["backbone.stored=all"], ["tiles=random", "tiles.size=16x16"]])
def test_measuring_gives_every_stage_a_time(tiny, scenes, extra):
    speed = measure(planned([*tiny, *extra]), TrainingData(cloudseg.prepare(scenes, (32, 48))), seconds=0)
    assert min(speed.start, speed.training, speed.validation, speed.prediction) > 0
    assert (speed.features > 0) == ("backbone.stored=all" in extra)
