"""Plans follow the data, the time and what is typed, and `experiment=auto` keeps to its plan."""

import itertools
import shlex
import shutil
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.config.limits import OF_OTHER_SETTINGS, enforce
from cloudseg.config.overrides import key_of
from cloudseg.data.cases.catalog import Catalog, Entry
from cloudseg.data.groups.holdout import Holdout
from cloudseg.data.groups.kin import Assignment
from cloudseg.overrides.compose import to_config
from cloudseg.planning import planner
from cloudseg.planning.fingerprint import Fingerprint
from cloudseg.planning.image_planner import ImagePlanner
from cloudseg.planning.machine import Machine
from cloudseg.planning.plan import Plan, overrides_of
from cloudseg.planning.planner import Brief
from cloudseg.planning.recipes.base import Odds
from cloudseg.planning.schedule import scheduled
from cloudseg.runtime.speed import Speed
from cloudseg.system.errors import CloudsegWarning
from tests.guarantees.conftest import draw, scene, write
from tests.helpers import slow

LAPTOP, GPU = Machine(1.5e11, 4e11, has_gpu=False), Machine(2e13, 4e13, has_gpu=True)
BLOBS = Fingerprint(
    **{"images": 600, "size": (300, 400), "is_one_size": True, "bands": 3, "is_colour": True, "classes": ["a"]},
    **{
        "widths": {"a": 60},
        "shares": [0.15],
        "ceilings": [1, 1, 1, 0.99, 0.97, 0.93, 0.8, 0.4, 0],
        "empty": 0,
        "overlap": 0,
    },
    **{"unlabelled": 0.85, "objects": 1, "touching": 0, "up_down": 0, "left_right": 0, "upright": 0},
)
THREADS = replace(BLOBS, images=24, size=(600, 800), widths={"a": 3}, ceilings=[1, 0.9, 0.7, 0.4, 0.1, 0, 0, 0, 0])
CELLS = replace(THREADS, widths={"a": 11}, objects=200, touching=0.4, is_one_size=False)
SCENES = replace(
    BLOBS, classes=list("abc"), widths={"a": 90, "b": 30, "c": 15}, shares=[0.6, 0.3, 0.1], unlabelled=0, up_down=0.4
)
SCANS = replace(BLOBS, images=20_000, size=(1024, 1024), is_colour=False, empty=0.8, shares=[0.002])
KINDS = {"blobs": BLOBS, "threads": THREADS, "cells": CELLS, "scenes": SCENES, "scans": SCANS}


def brief_of(data, *typed, machine=LAPTOP):
    typed = ["data=generic", *typed]
    labelled = round(data.images * (1 - data.empty))
    entries = [Entry(str(row), data.size, "", data.size) for row in range(data.images)]
    catalog = Catalog([*(replace(each, rles={0: b"edges"}) for each in entries[:labelled]), *entries[labelled:]])

    def assign(config):
        return Assignment(catalog, Holdout(np.arange(data.images) % min(config.folds, data.images)))

    plan = Plan(to_config(typed), list(map(key_of, typed)))
    return Brief.of(ImagePlanner(), plan, data, assign, machine, test=20, has_sample=False)


def candidates(data, *typed, machine=LAPTOP):
    brief = brief_of(data, *typed, machine=machine)
    return brief.candidates(brief.budget)


def planned(data, *typed, machine=LAPTOP, place=0):
    """The configuration of the first guess, or of a later candidate."""
    brief = brief_of(data, *typed, machine=machine)
    choices = scheduled(brief.candidates(brief.budget)[place], brief.budget).with_warning()
    assert all(reason.endswith(".") for _, reason in choices)
    return to_config([*overrides_of(choices), "data=generic", *typed])


def test_the_data_decides_the_recipe():
    blobs, threads, cells, scenes, scans = map(planned, KINDS.values())
    assert (blobs.model.arch, blobs.backbone.stored, blobs.task) == ("Guided", "all", "multilabel")
    assert blobs.tier.size[1] / blobs.tier.size[0] == pytest.approx(4 / 3, abs=0.06)
    assert (threads.model.arch, threads.resize, threads.tiles.mode, threads.augment.turn) == (
        "Slim",
        "native",
        "random",
        0.5,
    )
    assert (cells.task, cells.metric) == ("instances", "object_ap")
    assert (scenes.task, scenes.metric, scenes.augment.vflip, scenes.predict.vflip) == ("multiclass", "iou", 0, False)
    assert (scans.loss.dice_on, scans.trainer.with_mask, threads.loss.dice_on) == ("present", 0.33, "all")
    assert scans.model.arch == "Slim" and scans.trainer.epoch_steps * scans.trainer.batch_size < 2000


@pytest.mark.parametrize("kind", KINDS)
def test_no_candidate_has_a_setting_without_effect(kind, recwarn):
    brief = brief_of(KINDS[kind])
    for candidate in brief.candidates(brief.budget):
        pasted = overrides_of(scheduled(candidate, brief.budget).choices)
        enforce(OF_OTHER_SETTINGS, to_config([*pasted, "data=generic"]), list(map(key_of, pasted)))
    assert [str(each.message) for each in recwarn if each.category is CloudsegWarning] == []


def test_images_get_one_spacing_or_one_scale():
    scanned = planned(replace(BLOBS, spacing=0.5e-6, is_one_size=False))
    assert (scanned.resize, scanned.model.arch, scanned.tiles.mode) == ("1.4um", "Slim", "random")
    crops = replace(THREADS, widths={"a": 20}, is_one_size=False)
    assert planned(replace(crops, is_one_scale=True, is_colour=False)).resize == "0.5x"
    assert planned(replace(crops, is_colour=False)).resize == "304x400"


def test_a_final_stretch_is_for_one_fold_of_few_images():
    few = replace(THREADS, images=12, size=(300, 400))
    assert planned(few).trainer.final_stretch
    assert not any(each.trainer.final_stretch for each in (planned(BLOBS), planned(few, "fold=all")))


@pytest.mark.parametrize(
    ("images", "empty", "folds"), [(3, 0, 3), (5, 0, 5), (24, 0, 8), (100, 0.97, 3), (100, 0.5, 10)]
)
def test_most_images_are_trained_on_and_each_fold_has_a_mask(images, empty, folds):
    assert planned(replace(BLOBS, images=images, empty=empty)).folds == folds


def test_the_widest_class_decides_how_far_the_network_sees():
    both = planned(replace(THREADS, classes=["a", "b"], widths={"a": 3, "b": 60}, shares=[0.1, 0.1], overlap=0.1))
    alone = planned(THREADS)
    assert (alone.model.args["encoder_depth"], alone.tiles.size) == (3, "128x128")
    assert (both.model.args["encoder_depth"], both.tiles.size, both.resize) == (5, "256x256", "native")


@pytest.mark.parametrize("typed", ["tiles=random", "tiles=grid", "tiles.mode=random"])
def test_tiles_without_a_size_fit_the_images(typed):
    config = planned(BLOBS, typed)
    assert config.tiles.mode in typed and max(config.tiles.window) <= min(config.tier.size)


def test_little_time_gives_smaller_tiles_and_a_hopeless_plan_a_warning():
    assert planned(CELLS, "trainer.max_minutes=0.5").tiles.window < planned(CELLS).tiles.window
    with pytest.warns(CloudsegWarning, match="too few to learn much. Raise trainer.max_minutes"):
        planned(CELLS, "trainer.max_minutes=0.05")
    with pytest.warns(CloudsegWarning, match="a perfect model would have a Dice of 0.40"):
        planned(THREADS, "resize=75x100")


def test_small_images_that_often_lack_their_wide_mask_get_a_classifier_and_a_frozen_stem():
    patches = replace(BLOBS, images=3000, size=(96, 96), is_colour=False, widths={"a": 30}, empty=0.4)
    often, never, bands = (planned(replace(patches, **each)) for each in ({}, {"empty": 0}, {"bands": 6}))
    assert (often.model.head, never.model.head, planned(replace(THREADS, empty=0.4)).model.head) == (True, False, False)
    assert (often.backbone.freeze, bands.backbone.freeze, planned(THREADS).backbone.freeze) == (1, 0, 0)


def test_in_a_hurry_the_time_goes_to_the_encoder_and_not_to_edges():
    many = replace(BLOBS, images=8000, ceilings=[1, 1, 1, 1, 0.99, 0.96, 0.9, 0.7, 0.3])
    hurried, at_leisure = planned(many), planned(many, "model=hybrid")
    in_fp32 = planned(many, machine=LAPTOP._replace(encoder_flops=3e11))
    assert (hurried.model.arch, hurried.model.args["cells"]) == ("Probe", 12)  # That is a stride of 33.
    batches = 6400 / hurried.trainer.batch_size
    assert hurried.trainer.lr * hurried.trainer.weight_decay * batches == pytest.approx(1, abs=0.01)
    assert hurried.tier.size > in_fp32.tier.size and "cells" not in at_leisure.model.args
    assert "cells" not in planned(replace(many, ceilings=[1, 1, 1, 1, 0.9, 0.8, 0.5, 0.2, 0])).model.args


def test_many_classes_keep_all_the_blocks_and_get_more_of_the_time_to_train():
    few = replace(BLOBS, images=1200, size=(900, 600), widths={"a": 30})
    many = replace(few, classes=list("abcdefghijklmnopqrst"), shares=[0.04] * 20)
    assert planned(many).tier.size < planned(few).tier.size
    assert (
        planned(many).model.args["stages"] == planned(many, "trainer.max_minutes=2").model.args["stages"] == [6, 9, 12]
    )


def test_stored_maps_are_flipped_only_over_many_passes():
    many = replace(BLOBS, images=2000, ceilings=[1, 1, 0.99, 0.97, 0.92, 0.8, 0.6, 0.3, 0])
    brief_run, long_run = (planned(many, f"trainer.max_minutes={minutes}") for minutes in (2, 10))
    assert brief_run.model.arch == long_run.model.arch == "Guided"
    assert (brief_run.augment.hflip, brief_run.augment.vflip, brief_run.predict.flips) == (0, 0, False)
    assert (long_run.augment.hflip, long_run.augment.vflip) == (0.5, 0.5)
    assert planned(many, "trainer.max_minutes=2", "augment.hflip=0.5").augment.hflip == 0.5
    assert planned(THREADS, "trainer.max_minutes=0.5").augment.hflip == 0.5


def test_grey_images_and_thin_objects_leave_it_to_the_trials():
    def odds(data):
        return {each.name.split()[0]: each.odds for each in reversed(candidates(data))}

    assert odds(BLOBS) == {"guided": Odds.FAVOURITE, "CNN": Odds.RESERVE}
    assert odds(replace(BLOBS, is_colour=False)) == {"guided": Odds.FAVOURITE, "CNN": Odds.RIVAL}
    assert odds(replace(CELLS, touching=0)) == {"CNN": Odds.FAVOURITE, "hybrid": Odds.RIVAL}
    assert odds(THREADS) == {"CNN": Odds.FAVOURITE}


def test_objects_that_seldom_touch_are_tried_under_both_tasks():
    def tasks(data):
        count = len(candidates(data, "metric=mask_ap"))
        return list(dict.fromkeys(planned(data, "metric=mask_ap", place=place).task for place in range(count)))

    assert tasks(SCENES) == tasks(BLOBS) == ["multilabel", "objects"]
    assert tasks(replace(BLOBS, touching=0.3)) == ["objects"]
    for machine, odds in ((LAPTOP, Odds.RESERVE), (GPU, Odds.RIVAL)):
        found = candidates(BLOBS, "metric=mask_ap", "trainer.max_minutes=60", machine=machine)
        assert [each.odds for each in found if each.name.endswith("objects")] == [odds]
    assert tasks(CELLS) == ["instances"] and tasks(replace(CELLS, in_parts=0.3)) == ["objects"]
    fibres = replace(CELLS, overlapping=0.5)
    assert (planned(fibres).task, planned(fibres).metric) == ("objects", "mask_ap:all")
    assert planned(fibres).rule.overlaps and not planned(fibres, "metric=panoptic").rule.overlaps


@pytest.mark.parametrize("metric", ["object_ap", "panoptic"])
def test_objects_under_a_patch_wide_go_to_the_cnn_with_no_race_against_a_head(metric):
    nuclei = replace(BLOBS, size=(256, 256), widths={"a": 10}, is_colour=False, objects=25, touching=0.1)
    raced = [each.name for each in candidates(nuclei, f"metric={metric}") if each.odds < Odds.RESERVE]
    assert raced and all(name.startswith("CNN") for name in raced)
    assert any("blocks" in each.name and each.odds < Odds.RESERVE for each in candidates(nuclei, "metric=dice"))


@pytest.mark.parametrize("seconds_a_case", [0.01, 0.3, 2, 9, 25])
def test_scoring_takes_at_most_a_fifth_of_the_time(seconds_a_case):
    brief = brief_of(replace(THREADS, images=200))
    budget = brief.budget._replace(test=0)
    speed = Speed(1, 0.01, seconds_a_case, seconds_a_case, 0, view=seconds_a_case)
    choices = scheduled(replace(brief.candidates(budget)[0], speed=speed), budget).choices
    config = to_config([*overrides_of(choices), "data=generic"])
    scored = (config.max_held_out or 20) * len(config.predict.views)
    assert scored * seconds_a_case <= 60 and (config.max_held_out or 20) >= 2
    assert (config.max_held_out is None) == (20 * seconds_a_case <= 56)
    assert (len(config.predict.views) == 8) == (seconds_a_case == 0.01)


def test_more_time_buys_more():
    short, long = planned(THREADS), planned(THREADS, "trainer.max_minutes=60", machine=GPU)
    assert (short.fold, long.fold) == ("0", "all") and "34" in long.backbone.name
    assert "base" in planned(BLOBS, "trainer.max_minutes=60").backbone.name


TYPED = [
    *(
        "resize=160x160",
        "resize=native",
        "model=unet",
        "model=probe",
        "model=guided",
        "backbone=resnet34",
        "backbone=dinov2_small",
    ),
    *(
        "tiles=random",
        "tiles=grid",
        "tiles.size=96x96",
        "task=instances",
        "task=objects",
        "task=multiclass",
        "metric=object_ap",
        "metric=iou",
    ),
    *("loss=focal", "augment=none", "trainer.epochs=3", "trainer.batch_size=2", "folds=3", "fold=all", "fold=full"),
    *("rule.relative=true", "backbone.stored=0", "model.arch=tests.plugins.Tiny", "trainer.max_minutes=0.5"),
]


@pytest.mark.filterwarnings("ignore:.*(too few to learn|a perfect model)")
@pytest.mark.parametrize(
    ("kind", "typed"),
    [each if number % 7 == 0 else slow(*each) for number, each in enumerate(itertools.product(KINDS, TYPED))],
)
def test_a_typed_setting_wins_and_the_rest_fits_it(kind, typed):
    config, alone = planned(KINDS[kind], typed), to_config(["data=generic", typed])
    key = key_of(typed)
    own = {"model": "model.arch", "backbone": "backbone.name", "tiles": "tiles.mode"}.get(key, key)
    assert attrgetter(own)(config) == attrgetter(own)(alone)
    assert ("dinov2" in config.backbone.name) == (config.model.arch in ("Guided", "Hybrid", "Probe"))
    assert not (config.backbone.stored and config.tiles.mode == "random")
    assert config.tier.size or config.tiles.mode != "none" or KINDS[kind].is_one_size


AUTO = "experiment=auto data.root=set backbone.pretrained=false trainer.accelerator=cpu trainer.max_minutes=0.1"


@pytest.mark.filterwarnings("ignore::cloudseg.system.errors.CloudsegWarning")
def test_the_plan_is_kept_and_can_be_pasted(command, monkeypatch):
    draw(count=12)
    shown = command("inspect", *AUTO.split())
    assert "images keep their size" in shown and not Path("runs").exists()
    printed = command("train", *AUTO.split())
    run = cloudseg.Run(next(Path("runs").glob("*/run.json")).parent)
    assert run.submission.exists()

    shutil.move("set", "moved")
    shutil.move("runs", "elsewhere")
    monkeypatch.setattr(planner, "measure_machine", lambda trainer: GPU)
    there = "data.root=moved", "output=elsewhere", "cache.dir=new"
    assert cloudseg.train(*AUTO.split(), *there).path.name == run.path.name
    pasted = shlex.split(printed.partition("in place of experiment=auto:\n")[2].splitlines()[0])
    assert cloudseg.train(*pasted, *AUTO.split()[1:], *there).path.name == run.path.name


def test_a_plain_command_names_auto_and_its_few_updates(capsys):
    draw()
    with pytest.warns(CloudsegWarning, match="only 20 updates"):
        cloudseg.train("data.root=set", "resize=32x32", "model.arch=tests.plugins.Tiny", "trainer.accelerator=cpu")
    assert "experiment=auto" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::cloudseg.system.errors.CloudsegWarning")
@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("experiment=camvid", ("camvid", "multiclass", "iou", 15)),
        ("experiment=camvid trainer.max_minutes=2", ("camvid", "multiclass", "iou", 2)),
        ("experiment=auto data=dsb2018", ("dsb2018", "instances", "object_ap", 5)),
    ],
)
def test_a_competitions_plan_can_be_pasted_with_its_data_and_task(typed, wanted, command):
    for number in range(12):
        for folder, pixels in zip(("images", "masks"), scene(number)):
            write(
                f"set/{'val' if number > 8 else 'train'}/{folder}/{number}.png",
                pixels * (10 if pixels.ndim == 2 else 1),
            )
    experiment, *rest = [*typed.split(), "data.root=set", "cache.dir=cache"]
    printed = command("inspect", experiment, *rest).partition("in place of experiment=auto:\n")[2]
    config = to_config([*shlex.split(printed.splitlines()[0]), *rest])
    assert (config.data.name, config.task, config.metric, config.trainer.max_minutes) == wanted
    assert config.trainer.schedule == "hold"


def test_folds_that_are_asked_for_share_the_time():
    many, quick = replace(BLOBS, images=4000), Machine(2.8e11, 5e11, has_gpu=False)
    assert planned(many, machine=quick).model.arch == "Guided"
    for_all = planned(many, "fold=all", machine=quick)
    assert for_all.model.arch == "Probe" and for_all.model.args["stages"] == [3, 6] and min(for_all.tier.size) >= 224


@pytest.mark.parametrize(("fold", "steps"), [("0", 50), ("all", 0)])
def test_only_a_lone_fold_goes_on_from_its_trial(fold, steps):
    brief = brief_of(BLOBS, f"fold={fold}")
    first = brief.candidates(brief.budget)[0]
    first.plan.choose("It has had a trial.", {"trainer.head_start": 50})
    assert to_config(overrides_of(scheduled(first, brief.budget).choices)).trainer.head_start == steps
