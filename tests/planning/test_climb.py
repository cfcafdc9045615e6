"""A long `experiment=auto`: the quick run, the main run on top of it, and the limit on prediction time."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import cloudseg
from cloudseg import CloudsegError, pipeline
from cloudseg.config.schema import Config
from cloudseg.overrides.compose import to_config
from cloudseg.planning import auto, checking, climb
from cloudseg.planning.machine import Machine
from cloudseg.planning.plan import overrides_of
from cloudseg.planning.recipes import frozen
from cloudseg.planning.recipes.base import Odds
from cloudseg.planning.recipes.frozen import Frozen
from cloudseg.planning.schedule import scheduled
from cloudseg.runs.find import find_runs
from cloudseg.runtime.speed import Speed
from cloudseg.system.errors import CloudsegWarning
from tests.guarantees.conftest import draw
from tests.planning.test_planner import BLOBS, KINDS, LAPTOP, THREADS, brief_of

TWO_T4S = Machine(1.2e13, 2e13, has_gpu=True, devices=2)
LONG = [
    *("experiment=auto", "data=generic", "data.root=set", "model.arch=tests.plugins.Tiny", "resize=32x32"),
    *("trainer.max_minutes=20", "trainer.accelerator=cpu", "trainer.lr=0.03", "cache.dir=cache", "report=false"),
]


def plan_of(data, *typed, machine=LAPTOP, start=None, limit=math.inf, speed=None):
    """The first guess, as a configuration. `start` is that of a quick run."""
    brief = brief_of(data, *typed, machine=machine)
    brief.plan.start, budget = start, brief.budget._replace(limit=limit)
    first = brief.candidates(budget)[0]
    choices = scheduled(replace(first, speed=speed or first.speed), budget).with_warning()
    return to_config([*overrides_of(choices), "data=generic", *typed])


@pytest.mark.parametrize(
    ("minutes", "typed", "quick"),
    [
        (5, "", None),
        (15, "", 3),
        (45, "", 5),
        (720, "trainer.epochs=auto", 36),
        (45, "trainer.epochs=9", None),
        (45, "model.init_from=a", None),
    ],
)
def test_the_quick_runs_minutes(minutes, typed, quick):
    given = Config()
    given.trainer.max_minutes = minutes
    assert climb.quick_minutes(given, typed.split()) == quick


def test_a_trained_head_is_unfrozen_sooner_than_a_new_one():
    quick = plan_of(BLOBS, "trainer.max_minutes=5")
    anew, main = (plan_of(BLOBS, "trainer.max_minutes=20", start=each) for each in (None, quick))
    assert quick.backbone.stored and anew.backbone.stored and not main.backbone.stored
    assert (main.model, main.backbone.name, main.resize) == (quick.model, quick.backbone.name, quick.resize)
    assert main.augment.scale and main.trainer.encoder_lr_scale is None


def test_no_transformer_is_unfrozen_after_a_cnn_has_won_or_on_few_images():
    after_a_cnn = plan_of(BLOBS, "trainer.max_minutes=300", start=plan_of(THREADS))
    assert (
        after_a_cnn.model.arch == "Slim"
        and plan_of(replace(BLOBS, images=90), "trainer.max_minutes=300").backbone.stored
    )


def test_the_size_the_encoder_and_the_folds_grow_in_turn():
    data = replace(BLOBS, images=3000, size=(700, 900), widths={"a": 150})
    plans = [plan_of(data, f"trainer.max_minutes={minutes}", machine=TWO_T4S) for minutes in (4, 15, 120, 700)]
    steps = [(math.prod(each.tier.size), "base" in each.backbone.name, each.fold == "all") for each in plans]
    assert not any(each.backbone.stored for each in plans) and steps == sorted(set(steps))
    assert steps[0][1:] == (False, False) and steps[-1] == (pytest.approx(518**2, rel=0.06), True, True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("minutes", [5, 60, 720])
def test_plans_for_two_t4s_can_be_shared_by_them_and_never_wait_for_them(kind, minutes):
    config = plan_of(KINDS[kind], f"trainer.max_minutes={minutes}", machine=TWO_T4S)
    assert config.trainer.optimizer == "adamw" and config.trainer.batch_size % 2 == 0
    assert config.trainer.batch_size >= 4 and config.trainer.epoch_steps >= 5


def test_a_limit_on_predicting_takes_away_views_then_folds_and_then_warns():
    def under(limit):
        speed = Speed(1, 0.001, 0.1, 0.1, 0, 0.1)
        typed = "trainer.max_minutes=700", "predict.max_minutes=60"
        config = plan_of(BLOBS, *typed, machine=TWO_T4S, limit=limit, speed=speed)
        return (config.folds if config.fold == "all" else 1), len(config.predict.views)

    assert [under(limit) for limit in (20, 3, 1.4, 0.3, 0.15)] == [(10, 4), (10, 2), (10, 1), (1, 2), (1, 1)]
    with pytest.warns(CloudsegWarning, match="Predicting takes about 120"):
        under(0.05)


@pytest.mark.parametrize("data", [replace(BLOBS, widths={"a": 30}), THREADS])
def test_a_limit_on_predicting_makes_the_network_smaller(data):
    usual, limited = (plan_of(data, "trainer.max_minutes=10", limit=limit) for limit in (math.inf, 0.2))
    assert math.prod(data.size_at(limited.tier)) < 0.8 * math.prod(data.size_at(usual.tier))


@pytest.fixture
def in_a_few_epochs(monkeypatch):
    """A plan's minutes become so many epochs of 6 steps. Returns the settings to add to each plan, by its minutes."""
    draw(count=32)
    usual, added = auto.scheduled, {4: [], 20: []}

    def short(candidate, budget):
        found = usual(candidate, budget._replace(folds=1))
        plan = replace(candidate.plan, choices=found.choices)
        changes = dict(each.split("=") for each in ["trainer.final_stretch=0", *added[budget.minutes]])
        changes |= {"trainer.epochs": int(budget.minutes), "trainer.epoch_steps": 6}
        plan = plan.without(changes)
        plan.choose("To test.", changes)
        return found._replace(choices=plan.choices)

    monkeypatch.setattr(auto, "scheduled", short)
    monkeypatch.setattr(checking, "_LEAST_SECONDS", math.inf)
    return added


def both(output="runs"):
    return sorted(find_runs([Path(output)]), key=lambda run: run.config.trainer.max_minutes)


def test_the_main_run_starts_from_the_quick_one_and_a_repeat_trains_nothing(in_a_few_epochs, command, monkeypatch):
    submitted, usual = [], pipeline.fit
    monkeypatch.setattr(
        pipeline,
        "fit",
        lambda *given: submitted.append(len(list(Path().glob("runs/*/submission.csv")))) or usual(*given),
    )
    printed = command("train", *LONG, "name=mine")
    quick, main = both()
    assert submitted == [0, 1] and Path(main.config.model.init_from).samefile(quick.path)
    assert set(quick.oof) == set(main.oof) and main.score >= quick.score
    assert (quick.name, main.name) == (None, "mine") and "the result" in printed
    assert "training on" not in command("train", *LONG, "name=mine") and len(both()) == 2


def test_the_quick_run_stands_if_the_main_one_scores_less(in_a_few_epochs):
    in_a_few_epochs[20] += ["loss.custom=tests.plugins.Backwards"]
    run = cloudseg.train(*LONG, "name=mine")
    quick, main = both()
    assert main.score < quick.score and run.path == quick.path and (quick.name, main.name) == ("mine", None)


def test_the_quick_run_stands_if_the_main_one_fails(in_a_few_epochs):
    in_a_few_epochs[20] += ["trainer.weight_decay=1e30"]
    with pytest.warns(CloudsegWarning, match="the earlier ones stand.*diverged"):
        run = cloudseg.train(*LONG)
    assert run.config.trainer.max_minutes == 4 and run.submission.exists()


@pytest.mark.slow
def test_a_rival_family_gets_a_quick_run_and_the_main_run_follows_the_better(in_a_few_epochs, command, monkeypatch):
    """The first guess is a transformer that cannot learn."""
    usual = Frozen.candidates

    def stuck(*given):
        cheap = {"trainer.lr": 1e-9, "model.args.stages": [1], "resize": "28x28", "trainer.backend": "torch"}
        found = [each for own in usual(*given)[:1] for each in own.but("stuck", "To test.", cheap, Odds.FAVOURITE)]
        return [replace(each, odds=Odds.FAVOURITE) for each in found]

    monkeypatch.setattr(frozen, "_is_ruled_out", lambda *_: False)
    monkeypatch.setattr(Frozen, "candidates", stuck)
    typed = [each for each in LONG if not each.startswith(("model", "resize", "trainer.lr"))]
    printed = command("train", *typed, "backbone.pretrained=false")
    *quick, main = both()
    head, cnn = sorted(quick, key=lambda run: run.score)
    assert "could not rule out resnet18" in printed and head.config.backbone.stored
    assert Path(main.config.model.init_from).samefile(cnn.path)
    assert "training on" not in command("train", *typed, "backbone.pretrained=false") and len(both()) == 3


def test_a_paused_command_goes_on_from_a_read_only_copy_of_its_output(in_a_few_epochs, command, monkeypatch):
    whole = cloudseg.train(*LONG, "output=whole")
    monkeypatch.setattr(climb, "_has_time_left", lambda *_: True)
    command("train", *LONG[:5], *LONG[6:], "trainer.max_minutes=4")  # The quick run, which the pause would cut short.
    assert "Stopped by trainer.pause_minutes" in command("train", *LONG, "trainer.pause_minutes=0")
    shutil.move("runs", "input")
    for path in Path("input").rglob("*"):
        path.chmod(0o555)
    run = cloudseg.train(resume="input")
    assert run.path.parent == Path("runs") and run.folder.fold(0).is_complete
    assert run.score == whole.score and run.submission.read_bytes() == whole.submission.read_bytes()


def test_a_limit_on_predicting_needs_the_number_of_cases(command):
    draw(count=32, test=0)
    typed = [*LONG[:5], "predict.max_minutes=10"]
    with pytest.raises(CloudsegError, match=r"Add predict\.cases"):
        cloudseg.train(*typed)
    assert "and predict.max_minutes is 10" in command("inspect", *typed, "predict.cases=100")
