"""Nothing that a user gave us is replaced, and an earlier output can always be written over."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cloudseg
from cloudseg.inference.outputs.subject import file_names
from tests.guarantees.conftest import contents, draw, scene, train, write
from tests.guarantees.kinds import SETTINGS, draw_kind
from tests.helpers import noise, rows_of


@pytest.mark.parametrize(
    "arguments",
    [
        "predict RUN --images set/images --out set/masks",
        "predict PACK --images set/images --out set/masks",
        "predict RUN --images other/images --out set/masks",
        "predict RUN --images other/images --out other/ground",
        "predict RUN --images other/images/*.jpg --out other/images",
        "predict RUN --images split/images/val --out split/masks/val",
        "predict RUN --images other/images --out other/train.csv",
        "predict RUN --images other/images --out set/folds.csv",
        "predict RUN --images other/images --out link.csv",
        "predict RUN --images split/images/val --out split/outlines/val",
        "predict RUN --images split/images/val --out split/outcomes.csv",
        "submit RUN --out set/folds.csv",
        "submit RUN --out set/sample_submission.csv",
        "errors RUN --csv set/folds.csv",
    ],
)
def test_a_label_stays_unless_overwrite_is_given(arguments, command):
    draw(test=1)
    Path("set/folds.csv").write_text("image,fold\n" + "".join(f"{number}.png,{number % 2}\n" for number in range(8)))
    Path("set/sample_submission.csv").write_text("ImageId,EncodedPixels\n8.png,\n")
    Path("link.csv").symlink_to("set/folds.csv")
    for name in ("other/images/0.jpg", "other/ground/0.png", "split/images/val/0.jpg", "split/masks/val/0.png"):
        write(name, noise((32, 32)))
    write("split/outlines/val/0.png", noise((32, 32)))
    Path("split/outcomes.csv").write_text("image,outcome\n")
    if "*" in arguments:
        write("other/images/0.png", noise((32, 32)))
    Path("other/train.csv").write_text("ImageId,EncodedPixels\n0.jpg,1 1\n")
    run = train("data.folds_file=folds.csv", "trainer.epochs=1")
    if "PACK" in arguments:
        command("pack", run.path, "--out", "PACK")
    words = arguments.replace("RUN", str(run.path)).split()

    def users_files():
        return contents("set") | contents("other") | contents("split")

    before = users_files()
    assert "--overwrite" in command(*words, status=1) and users_files() == before
    command(*words, "--overwrite")
    assert users_files() != before or not Path("link.csv").is_symlink()


@pytest.mark.parametrize(
    "out", ["out", "masks", "new/masks", "new/images/masks", "set/mine", "masks.csv", "new/train.csv", "set/a.csv"]
)
def test_an_earlier_output_is_written_over_until_it_is_edited(out, run, command):
    write("new/images/a.jpg", scene(20)[0])
    predict = "predict", run.path, "--images", "new/images", "--out", out
    command(*predict)
    command(*predict, "--size", "16x16")
    file = Path(out, "a.png") if Path(out).is_dir() else Path(out)
    file.write_bytes(file.read_bytes() + b" ")
    command(*predict, status=1)


def test_every_image_gets_a_file_of_its_own():
    @given(
        st.lists(
            st.lists(st.sampled_from(["a", "A", ".jpg", ".png", "-2", "b/"]), min_size=1, max_size=4).map("".join),
            unique=True,
        )
    )
    def check(ids):
        assert len({name.casefold() for name in file_names(ids)}) == len(ids)

    check()
    assert file_names(["a.jpg", "b.jpg", "b.png"]) == ["a", "b.jpg", "b.png"]


def test_names_that_look_the_same_are_refused(run, command):
    for name in ("\u00e9.png", "e\u0301.png"):
        write(Path("new", name), scene(0)[0])
    assert "Rename one" in command("predict", run.path, "--images", "new", "--out", "out", status=1)


def test_long_names_and_carriage_returns_keep_their_files_and_rows(command):
    draw()
    names = ["x" * 245 + ".png", "a\rb.png"]
    for number, name in enumerate(names):
        for folder in ("images", "masks"):
            Path("set", folder, f"{number}.png").rename(Path("set", folder, name))
        Path("set/test_images", f"{8 + number}.png").rename(Path("set/test_images", name))
    run = cloudseg.Run(train().path)
    assert sorted(name for name, _ in rows_of(run.submission)) == sorted(names)
    assert len(rows_of(run.path / "folds.csv")) == len(run.folds) == 8
    command("predict", run.path, "--images", "set/test_images", "--out", "out")
    assert sorted(file.name for file in Path("out").glob("*.png")) == sorted(names)


def test_compare_leaves_a_runs_own_report(command):
    draw()
    first, second = train("name=a/b"), train("name=other", "trainer.lr=0.01")
    command("errors", "a/b")
    report = (first.path / "report.html").read_bytes()
    assert "comparison.html" in command("compare", "a/b", second.path)
    assert (first.path / "report.html").read_bytes() == report


def test_masks_that_a_table_names_stay_wherever_they_are(command):
    draw(test=0)
    shutil.move("set/masks", "predicted")
    Path("set/train.csv").write_text(
        "image,mask\n" + "".join(f"images/{n}.png,../predicted/{n}.png\n" for n in range(8))
    )
    run = train("trainer.epochs=1")
    assert "cloudseg did not write" in command(
        "predict", run.path, "--images", "set/images", "--out", "predicted", status=1
    )


def test_one_command_writes_over_anothers_output_but_not_over_a_runs_own_files(run, command):
    command("submit", run.path, "--out", "final.csv")
    command("predict", run.path, "--images", "set/images", "--out", "final.csv")
    assert len(rows_of("final.csv")) == 8
    for name in ("labels.jsonl", "folds.csv", "fold-0/log.csv"):
        assert "--overwrite" in command("submit", run.path, "--out", run.path / name, status=1)
    command("submit", run.path, "--out", run.submission)


WRITERS = [
    *(("masks", "predict", "--format", form) for form in ("png", "geotiff", "coco", "yolo", "labelme", "geojson")),
    ("masks", "predict", "--overlay", "--table", "out/sizes.csv"),
    ("scenes", "predict", "--format", "geotiff"),
    ("volumes", "predict", "--overlay"),
    ("table", "evaluate"),
]


@pytest.mark.parametrize("case", WRITERS, ids=" ".join)
def test_only_what_cloudseg_wrote_and_is_unchanged_is_replaced(case, command, monkeypatch):
    kind, name, *flags = case
    draw_kind(kind, count=4)
    path = train(*SETTINGS[kind], "trainer.epochs=1").path
    words = (
        name,
        path,
        *(["--images", "set/images"] if name == "predict" else ["--data", "set"]),
        "--out",
        "out",
        *flags,
    )
    command(*words)
    Path("out").rename("moved")
    shutil.copytree("moved", "out")
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("another cache").absolute()))
    command(*words)
    files = sorted(file for file in contents("out") if file.name != ".cloudseg-written")
    edited = files[np.random.default_rng(WRITERS.index(case)).integers(len(files))]
    edited.write_bytes(edited.read_bytes() + b" ")
    before = contents("out")
    assert edited.name in command(*words, status=1) and contents("out") == before
    command(*words, "--overwrite")
    assert edited.read_bytes() != before[edited]


def test_files_that_no_flag_names_are_kept_under_another_name(command):
    draw()
    Path("runs").mkdir()
    Path("runs/inspect.png").write_text("mine")
    run = train("trainer.epochs=1")
    run.submission.write_text("mended")
    with pytest.warns(UserWarning, match="kept-1-"):
        train("trainer.epochs=1")
        command("inspect", "data.root=set")
    assert (run.path / "kept-1-submission.csv").read_text() == "mended" != run.submission.read_text()
    assert Path("runs/kept-1-inspect.png").read_text() == "mine"
