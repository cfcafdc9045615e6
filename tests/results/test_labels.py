import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.comparison.labels.clues import Fit
from cloudseg.comparison.labels.thumbnails import SmallLabel
from cloudseg.system.errors import CloudsegWarning
from tests.helpers import box, rows_of, same_weights, save
from tests.results.conftest import SETTINGS, SIZE, discs, train
from tests.scenes import conftest as scenes
from tests.volumes import conftest as volumes


def mistaken(number, mask):
    other = (scenes.scene(SIZE, 99, discs=4)[1] > 0) * np.uint8(255)
    return {3: mask * 0, 7: np.roll(mask, (-5, 8), (0, 1)), 11: other}.get(number, mask)


def test_planted_mistakes_come_first_and_are_named_and_the_printed_sweep_leaves_them_out(command):
    discs(30, mistaken, names={11: "=it's, [11]"})
    run = train()
    ranked = json.loads(command("errors", run.path, "--labels", "--json", "--csv", "ranked.csv"))
    assert len(ranked) == 30 and [each["suspicion"] for each in ranked] == sorted(
        (each["suspicion"] for each in ranked), reverse=True
    )
    found = {each["image"]: each for each in ranked if each["suspect"]}
    kinds = {"03.png": "missing", "07.png": "shifted", "=it's, [11].png": "another image's"}
    assert {name: each["kind"] for name, each in found.items()} == kinds
    up, right = map(int, re.fullmatch(r"by about (\d+) px up, (\d+) px right", found["07.png"]["detail"]).groups())
    assert abs(up - 5) <= 1 and abs(right - 8) <= 1
    assert "'=it's, [11].png" in [row[0] for row in rows_of("ranked.csv")]

    printed = command("errors", run.path, "--labels")
    assert "Of 30 held-out images, 3 have labels that look wrong." in printed
    assert "suspicion" in (run.path / "labels.html").read_text()
    printed = command(*shlex.split(printed.splitlines()[-1])[1:])
    assert "2 of 2 folds already finished" in printed and "trainer.exclude=3-images-" in printed
    (other,) = (
        cloudseg.Run(file.parent) for file in Path("runs").glob("*/run.json") if file.parent.name != run.path.name
    )
    assert set(other.config.trainer.exclude) == set(kinds) and list(other.folds) == list(run.folds)


def test_sound_labels_are_not_accused(run, command):
    printed = command("errors", run.path, "--labels")
    assert "none stands out" in printed and "trainer.exclude" not in printed


def test_an_excluded_image_is_never_trained_on_and_is_still_scored():
    discs()
    settings = "model.arch=tests.plugins.Tiny", "trainer.lr=0.02", "trainer.epoch_steps=4", "trainer.batch_size=4"
    settings += ("trainer.exclude=[05.png]", "fold=all")
    first = cloudseg.train(*SETTINGS, *settings)
    save(Path("set/masks/05.png"), box(SIZE, 0, 0, 40, 60) * 255)
    second = cloudseg.train(*SETTINGS, *settings, f"data.folds_file={first.folder.folds_file}")
    assert first.path != second.path and all(same_weights(first, second, fold) for fold in (0, 1))
    assert second.folder.summary.images == 12


def test_a_class_under_another_name_is_told():
    masks = np.zeros((3, 20, 20), np.float32)
    masks[0, :8], masks[1, 12:] = 1, 1
    assert Fit(SmallLabel(masks, np.ones((20, 20), np.float32)), masks[[0, 2, 1]] * 0.9).renaming == (1, 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--labels"], "needs 10"),
        (["--json"], "ranking of --labels"),
        (["--labels", "--every-fold"], "Remove --against"),
    ],
)
def test_what_cannot_be_ranked_is_refused(arguments, words, command):
    discs(6)
    assert words in command("errors", train().path, *arguments, status=1)


def test_an_unknown_image_cannot_be_excluded(command):
    discs(4)
    assert "names 99.png" in command("train", *SETTINGS, "trainer.exclude=[99.png]", status=1)
    assert not list(Path().glob("runs/*/run.json"))


@pytest.mark.slow
def test_volumes_are_ranked_without_their_data(command):
    def draw(seed):
        image, labels = volumes.volume(seed)
        return image, np.choose(labels, [0, 0, 0, 7, 0, 0, 0, 3]).astype(np.uint8) if seed == 4 else labels

    volumes.decathlon(count=12, test=0, draw=draw)
    run = volumes.train("fold=all")
    shutil.rmtree("set")
    first = json.loads(command("errors", run.path, "--labels", "--json"))[0]
    assert "004" in first["image"] and first["kind"] == "another class"
    assert "labels.html" in command("errors", run.path, "--labels")


def test_the_blocks_of_a_scene_are_ranked(command):
    ((_, labels),) = scenes.write_set(discs=200)
    labels[:200, :200] = 0
    scenes.tiled("set/masks/s0.tif", (labels > 0) * np.uint8(255))
    run = scenes.trained(*scenes.TILES, "fold=all")
    first = json.loads(command("errors", run.path, "--labels", "--json"))[0]
    assert max(map(int, first["image"].partition("@")[2].split("_"))) < 200 and first["kind"] == "missing"


def test_no_sweep_is_offered_for_images_that_nothing_trains_on(command):
    discs(30, lambda number, mask: mask * (number % 10 > 1))
    run = train("fold=0")
    printed = command("errors", run.path, "--labels")
    assert "missing" in printed and "trainer.exclude" not in printed and "train with fold=all." in printed
    with pytest.warns(CloudsegWarning, match="trainer.exclude changes nothing"):
        train("fold=0", f"trainer.exclude=['{run.image_scores.index[0]}']")
