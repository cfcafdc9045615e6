"""The number of epochs follows the clock, and the weights are those of the final number."""

import pytest

from cloudseg.training import pacing
from cloudseg.training.pacing import epochs_to_fit
from tests.guarantees.conftest import draw, train
from tests.helpers import same_weights


@pytest.mark.parametrize("folds", [1, 3])
@pytest.mark.parametrize("guess", [8, 200])
def test_a_wrong_first_guess_ends_on_time(guess, folds):
    done, epochs = 0, guess
    while done < epochs:
        done += 1
        epochs = epochs_to_fit(done, epochs, 300 - 2 * done, 2, folds)
    assert 2 * epochs * folds == 300


@pytest.mark.parametrize("numbers", [(9, 5, 12, 10), (20, 20, 5)])
def test_the_weights_are_those_of_the_final_number(numbers, monkeypatch):
    draw()
    monkeypatch.setattr("cloudseg.experiments.time_limit.epochs_within", lambda *_: 6)
    monkeypatch.setattr(pacing, "epochs_to_fit", lambda done, epochs, *_: (*numbers, *[epochs] * 9)[done - 1])
    shared = "trainer.schedule=hold", "trainer.schedule_args.warmup_steps=3", "augment=default", "trainer.batch_size=2"
    paced = train(*shared, "trainer.epochs=auto", "trainer.max_minutes=0.3", "fold=all")
    fixed = train(*shared, f"trainer.epochs={numbers[-1]}", "fold=all")
    assert paced.folder.epochs == numbers[-1] and same_weights(paced, fixed) and same_weights(paced, fixed, 1)


def test_an_epoch_can_be_cut_short():
    draw(count=16)
    short = train("trainer.batch_size=2", "trainer.epoch_steps=1")
    assert not same_weights(short, train("trainer.batch_size=2"))
    assert same_weights(train("trainer.batch_size=2", "trainer.epoch_steps=4"), train("trainer.batch_size=2"))
