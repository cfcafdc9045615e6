"""`experiment=auto` with real trials, of a tiny model on drawn images."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg import pipeline
from cloudseg.features.backends import FrozenRunner
from cloudseg.planning import checking
from cloudseg.planning.auto import Planning
from cloudseg.planning.recipes.base import Odds
from cloudseg.planning.recipes.fine_tuning import FineTuning
from cloudseg.planning.trials import bench, trial
from cloudseg.system.errors import Diverged
from tests.guarantees.conftest import _on_the_cpu, draw, write  # noqa: F401
from tests.helpers import only_run, same_weights

pytestmark = pytest.mark.filterwarnings("ignore::cloudseg.system.errors.CloudsegWarning")
GIVEN = "data.root=set", "cache.dir=cache", "backbone.pretrained=false", "report=false", "data.groups=none"
SHORT = "trainer.epochs=2", "trainer.batch_size=4", "trainer.cpu_bf16=false", "fold=0"
TINY = *GIVEN, *SHORT, "model.arch=tests.plugins.Tiny", "resize=native"


@pytest.fixture(autouse=True)
def _by_steps_and_not_by_the_clock(monkeypatch):
    """Each round of a trial makes 60 steps, and every candidate has the time for one."""

    def sixty_steps(work, *_, **__):
        for _ in zip(range(60), work):
            pass
        return 0.001

    monkeypatch.setattr(trial, "each_takes", sixty_steps)
    monkeypatch.setattr(checking, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(checking, "Bench", lambda *given: bench.Bench(*given[:3], seconds=1000))


def propose(monkeypatch, **changes):
    """The CNN's recipe proposes one candidate for each set of changes, in this order."""
    usual = FineTuning.candidates

    def candidates(*given):
        (own,) = usual(*given)
        return [each for name, keys in changes.items() for each in own.but(name, "To test.", keys, Odds.FAVOURITE)]

    monkeypatch.setattr(FineTuning, "candidates", candidates)


def pasted(printed):
    return shlex.split(printed.rpartition("in place of experiment=auto:\n")[2].splitlines()[0])


def test_a_bad_guess_is_dropped_and_the_pasted_plan_gives_the_winners_run(command, monkeypatch):
    draw(count=32)
    propose(monkeypatch, stuck={"trainer.lr": 1e-9}, wild={"trainer.lr": 1e38}, sound={"trainer.lr": 0.03})
    benches = []
    monkeypatch.setattr(checking, "Bench", lambda *given: benches.append(bench.Bench(*given[:3], 1000)) or benches[-1])
    printed = command("train", "experiment=auto", *TINY)
    run = cloudseg.Run(only_run("runs"))
    verdicts = {
        line.split()[4].strip(): line.split("|")[-2].strip() for line in printed.splitlines() if "| CNN" in line
    }
    assert (verdicts["wild"], verdicts["sound"]) == ("failed", "chosen") and run.config.trainer.lr == 0.03
    assert run.score > 0.8 and run.config.trainer.head_start >= 60

    held_out, (judges, part) = set(run.oof), (set(benches[0].judges), set(benches[0].part))
    assert judges and part and not (held_out & judges or held_out & part or judges & part)

    again = cloudseg.train(*pasted(printed), *TINY, "output=again")
    assert again.path.name == run.path.name and same_weights(run, again)
    assert "Trying" not in command("train", "experiment=auto", *TINY)


def test_a_flip_that_changes_what_the_labels_mean_is_left_out():
    """The mask is the left one of two equal squares, which may lie anywhere. No mask alone shows that."""
    random = np.random.default_rng(0)
    for number in range(40):
        image, mask = random.integers(20, 40, (32, 32, 3), np.uint8), np.zeros((32, 32), np.uint8)
        for _ in range(3):
            top, left = random.integers(0, 29), random.integers(0, 29) // 2 * 2
            image[top : top + 4, left : left + 2] = 250
            mask[top : top + 4, (left + 2) : (left + 4)] = 255
            mask[top : top + 4, left : left + 2] = 0
        write(f"set/images/{number}.png", image)
        write(f"set/masks/{number}.png", mask)
    typed = ["experiment=auto", *TINY, "trainer.lr=0.03"]
    guess, checked = pipeline.planned(typed, Planning(keeps=False)), pipeline.planned(typed)
    assert (guess.augment.hflip, checked.augment.hflip, checked.augment.turn) == (0.5, 0, 0)
    assert len(checked.predict.views) == 1


def test_what_a_trial_has_encoded_is_not_encoded_again(monkeypatch):
    draw(count=32, test=0)
    encoded, usual = [], FrozenRunner.__call__
    monkeypatch.setattr(
        FrozenRunner, "__call__", lambda self, images: encoded.append(len(images)) or usual(self, images)
    )
    frozen = "backbone=dinov2_small", "model=probe", "model.args.stages=[1]", "resize=42x42", "trainer.backend=torch"
    run = cloudseg.train("experiment=auto", *GIVEN, *SHORT, *frozen, "loss=bce_dice")
    assert run.config.trainer.head_start and sum(encoded) == 32


def test_after_a_run_has_diverged_the_next_candidate_takes_its_place(command, monkeypatch):
    draw(count=32)
    propose(monkeypatch, first={"trainer.lr": 0.03}, second={"trainer.lr": 0.002})
    rates, usual = [], pipeline.fit

    def fit(configs, *others):
        rates.append(configs[""].trainer.lr)
        if len(rates) == 1:
            raise Diverged("The loss is NaN.")
        return usual(configs, *others)

    monkeypatch.setattr(pipeline, "fit", fit)
    printed = command("train", "experiment=auto", *TINY)
    assert sorted(rates) == [0.002, 0.03] and "diverged, so" in printed
    assert cloudseg.train("experiment=auto", *TINY).config.trainer.lr == rates[1]
    assert len(list(Path("runs/plans").glob("*.json"))) == 1


def test_a_sweep_has_no_trials(command):
    draw(count=32)
    assert "Trying" not in command("train", "-m", "experiment=auto", *TINY, "seed=0,1")
