"""What is written scores what validation reported, for every task, metric, dialect and output format."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cloudseg.data.stores.shared import Stores
from cloudseg.experiments import time_limit as budget_module
from cloudseg.experiments.arm import set_up_arm
from cloudseg.pipeline import planned
from cloudseg.runtime.speed import Speed
from cloudseg.scoring.metrics import METRICS, ranked_together, score_of
from cloudseg.system.errors import CloudsegWarning
from tests.guarantees.conftest import draw, scene, settings, train
from tests.helpers import rows_of, slow, slow_decode, slow_encode

TASKS = ("multilabel", "multiclass", "instances", "objects")
METRICS_TRIED = (
    *(name for name, each in METRICS.items() if not (each.ranks_at or each.by_volume)),
    "tests.plugins.Matched",
)
"""These tables have no confidences. test_written_objects.py has the forms that do, and tests/volumes/ the volumes."""
DIALECTS = ("rle_base: 1", "rle_base: 0, rle_relative: true, rle_empty: '-1'", "order: rows")
HEADERS = ("ImageId,ClassId,EncodedPixels", "Image_Label,EncodedPixels", None)
CASES = [
    (task, metric, DIALECTS[(row + column) % 3], HEADERS[(row + column // 3) % 3])
    for row, task in enumerate(TASKS)
    for column, metric in enumerate(METRICS_TRIED)
]


def as_text(mask, dialect):
    numbers = np.array(slow_encode(mask, "C" if "rows" in dialect else "F").split(), int)
    if "relative" in dialect:
        numbers[::2] -= np.r_[1, numbers[:-2:2] + numbers[1:-2:2]][: len(numbers) // 2]
    return " ".join(map(str, numbers)) or ("-1" if "relative" in dialect else "")


def table(path, header, seeds, dialect, by_objects):
    """The truth for these scenes, with a row for each mask or for each square."""
    lines = [header]
    for seed in seeds:
        for value, name in enumerate(("car", "tree"), 1):
            mask = scene(seed, 2)[1] == value
            upper = np.arange(32)[:, None] < 16
            start = f"{seed}.png{',' if header.count(',') == 2 else '_'}{name}"
            lines += [
                f"{start},{as_text(part, dialect)}"
                for part in ((mask & upper, mask & ~upper) if by_objects else [mask])
            ]
    Path(path).write_text("\n".join(lines))


def reported(run):
    """The run's score on its held-out images under the rule that it predicts with."""
    scores = run.scores([0])
    rule, counts = scores.final_rule, scores.counts
    return score_of(run.metric, ranked_together(rule.points(counts, run.metric), rule.ranked(counts)))


@pytest.mark.filterwarnings("ignore::cloudseg.system.errors.CloudsegWarning")
@pytest.mark.parametrize(
    ("task", "metric", "dialect", "header"),
    [each if number % 4 == 0 else slow(*each) for number, each in enumerate(CASES)],
)
def test_a_table_scores_what_validation_reported(task, metric, dialect, header, command):
    """Without a header, the labels are mask files, and the truth is written for them afterwards."""
    Path("mine/data").mkdir(parents=True)
    Path("mine/data/next.yaml").write_text(f"# @package _global_\ndata: {{{dialect}}}\n")
    changes = [f"data.{each.replace(': ', '=')}" for each in dialect.split(", ")]
    draw(classes=2, test=0)
    if header:
        shutil.rmtree("set/masks")
        table("set/train.csv", header, range(8), dialect, by_objects=task in ("instances", "objects"))
    else:
        changes.append("data.values={1:car,2:tree}")
    run = train(f"task={task}", f"metric={metric}", *changes)
    held_out = list(run.image_scores.index)
    table(
        "truth.csv",
        header or "Image_Label,EncodedPixels",
        [int(name[:-4]) for name in held_out],
        dialect,
        by_objects=task in ("instances", "objects"),
    )

    command("predict", run.path, "--images", *(f"set/images/{name}" for name in held_out), "--out", "ours.csv")
    flags = "--metric", metric, "--data", "mine/data/next.yaml", "--size", "32x32"
    assert float(command("score", "ours.csv", "truth.csv", *flags)) == pytest.approx(reported(run), abs=6e-5)
    assert any(row[-1] not in ("", "-1") for row in rows_of("ours.csv"))


@pytest.mark.parametrize("task", TASKS)
def test_png_files_hold_what_the_table_does(task, command):
    draw(classes=2)
    run = train(f"task={task}", "data.values={1:car,2:tree}")
    command("predict", run.path, "--images", "set/test_images", "--out", "out")
    found = {}
    for name, runs in rows_of(run.submission):
        found.setdefault(name, []).append(slow_decode(runs, (32, 32)))
    for name, parts in found.items():
        image, label = name.split("_")
        pixels = np.asarray(Image.open(Path("out", "" if task == "multiclass" else label, image)))
        if task == "multiclass":
            pixels = pixels == run.catalog.classes.index(label)
        drawn = [pixels == value for value in np.unique(pixels) if value] or [pixels]
        assert sorted(map(slow_encode, drawn)) == sorted(map(slow_encode, parts))
    assert len(found) == 2 * len(run.catalog.classes)


def test_check_takes_a_row_for_each_object_under_any_header(command):
    for name, header, start in [("apart", "ImageId,ClassId", "a,x"), ("joined", "Image_Label", "a.png_x")]:
        Path(f"{name}-sample").write_text(f"{header},EncodedPixels\n{start},\n")
        Path(name).write_text(f"{header},EncodedPixels\n{start},1 2\n{start},5 2\n")
        assert "OK" in command("check", name, "--sample", f"{name}-sample", "--objects")
    assert "--objects" in command("check", "joined", "--sample", "joined-sample", status=1)
    with pytest.warns(CloudsegWarning, match="several rows"):
        command("check", "apart", "--sample", "apart-sample")


def test_a_class_that_never_occurs_has_no_score(capsys, command):
    draw(values=[0, 1], test=0)
    run = train("task=multiclass", "metric=iou", "data.classes=[soil,crop,stone]", "trainer.epochs=30")
    assert re.search(r"stone\s*\|\s*-\s*\|", capsys.readouterr().out)
    assert run.summary["by_class"]["stone"]["score"] is None and run.image_scores["score[stone]"].isna().all()
    assert run.score == pytest.approx(np.mean([run.summary["by_class"][name]["score"] for name in ("soil", "crop")]))
    assert "NaN" not in (run.path / "summary.json").read_text()
    command("errors", run.path, "--csv", "errors.csv")
    assert {row[4] for row in rows_of("errors.csv") if row[1] == "stone"} == {""}
    assert "<td>stone</td><td>-</td>" in (run.path / "report.html").read_text()


def test_missing_images_are_named_and_most_missing_is_an_error(run, command):
    def sample(*names):
        Path("sample.csv").write_text("ImageId,EncodedPixels\n" + "".join(f"{name},\n" for name in names))

    predict = "predict", run.path, "--images", "set/test_images", "--sample", "sample.csv", "--skip-bad", "--out"
    sample("8.png", "9.png", "absent.png")
    with pytest.warns(CloudsegWarning, match="absent.png"):
        command(*predict, "out.csv")
    assert [bool(runs) for _, runs in rows_of("out.csv")] == [True, True, False]
    Path("set/test_images/9.png").write_bytes(b"")
    with pytest.warns(CloudsegWarning):
        assert "2 of the 3 images" in command(*predict, "out-2.csv", status=1)
    sample("8.png", "a.png", "b.png", "c.png")
    assert "3 of the 4 images" in command(*predict, "out-2.csv", status=1) and not Path("out-2.csv").exists()


@pytest.mark.parametrize("images", ["empty", "absent"])
def test_no_images_and_no_sample_rows_give_the_header_alone(images, run, command):
    shutil.rmtree("set/test_images")
    Path("empty").mkdir()
    Path("set/sample_submission.csv").write_text("id,predicted\n")
    command("predict", run.path, "--images", images, "--sample", "set/sample_submission.csv", "--out", "out.csv")
    command("submit", run.path, "--out", "submitted.csv")
    assert (
        Path("out.csv").read_text()
        == Path("submitted.csv").read_text()
        == train().submission.read_text()
        == "id,predicted\n"
    )
    Path("set/sample_submission.csv").write_text("id,predicted\na,\n")
    command(
        "predict", run.path, "--images", images, "--sample", "set/sample_submission.csv", "--out", "out.csv", status=1
    )


@pytest.mark.parametrize("changes", [["trainer.ema=0.5"], ["fold=all", "trainer.epochs=auto"], ["fold=full"]])
@pytest.mark.filterwarnings("ignore::cloudseg.system.errors.CloudsegWarning")
def test_a_time_limit_ends_in_a_submission(changes):
    draw()
    run = train(*changes, "trainer.max_minutes=0.0001")
    assert run.folder.finished and [name for name, _ in rows_of(run.submission)] == ["8.png", "9.png"]


def test_a_stopped_run_submits_its_finished_folds_and_later_all():
    draw()
    first = train("fold=0").submission.read_text()
    run = train("fold=all", "trainer.max_minutes=0.0001")
    assert run.finished_folds == [0] and run.submission.read_text() == first
    assert train("fold=all").submission.read_text() == train("fold=all", "output=unbroken").submission.read_text()


def test_ranks_are_timed_without_a_cuda_graph(monkeypatch):
    draw()
    timed = []
    monkeypatch.setattr(
        budget_module, "measure", lambda config, *_: timed.append(config.trainer.cuda_graph) or Speed(1, 1, 1, 1, 1)
    )
    plan = set_up_arm(planned(settings("trainer.epochs=auto", "trainer.max_minutes=1")), "", stores := Stores())
    for ranks in (1, 2):
        budget_module.estimate(plan, stores, 1, ranks)
    assert timed == [None, False]
