"""Users' text stays text: in paths, in YAML and on the terminal."""

import io
import os
import shlex
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import cloudseg
from cloudseg import CloudsegError
from cloudseg.cli.main import execute
from cloudseg.overrides.compose import expand, to_config
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegWarning
from tests.faults.conftest import TRAIN
from tests.helpers import data_set, only_run


def test_a_comma_in_the_output_makes_one_folder(cli):
    assert cli("train", "-m", *TRAIN, "output=lr,v2")[0] == 0
    assert only_run("lr,v2") and not Path("lr").exists()


def test_other_paths_are_swept_unless_that_is_ambiguous():
    def roots(setting):
        return [Path(to_config(arm).data.root).name for arm in expand([setting], multirun=True).values()]

    for name in ("a", "b"):
        Path(name).mkdir()
    assert roots("data.root=a,b") == ["a", "b"]
    Path("a,b").mkdir()
    with pytest.raises(CloudsegError, match="one path or several") as error:
        roots("data.root=a,b")
    one, _, many = shlex.split(str(error.value).partition("Write ")[2].rstrip("."))
    assert roots(one) == ["a,b"] and roots(many) == ["a", "b"]


@pytest.mark.parametrize("name", ["${x}", "${seed}", "???", "\\${a} #: 'b"])
def test_paths_are_read_back_as_typed(data, name, cli):
    root = shutil.move(data, f"set{name}")
    run = cloudseg.train(*TRAIN, f"data.root={root}", f"output={name}x")
    config = Run(run.path).config
    assert (Path(config.data.root).name, config.output) == (root, f"{name}x")
    assert cli("submit", run.path, "--out", "out.csv")[0] == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_that_is_not_text(data, refused):
    (data / "sample_submission.csv").unlink()
    name = os.fsdecode(b"caf\xe9.png")
    (data / "test_images" / "test0.png").rename(data / "test_images" / name)
    assert "caf\\udce9.png: its name is not UTF-8" in refused("train", *TRAIN) and not Path("runs").exists()
    (data / "test_images" / name).rename(data / "train_images" / name)
    assert cloudseg.train(*TRAIN, "data.unlisted=empty", "fold=all").summary["images"] == 17


@pytest.mark.filterwarnings("ignore:Glyph")
def test_what_the_terminals_encoding_lacks_is_escaped(data, monkeypatch):
    for table in data.glob("*.csv"):
        table.write_text(table.read_text().replace("Fish", "雲"), "utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert execute(["inspect", *TRAIN]) == 0 and b"\\u96f2" in sys.stdout.buffer.getvalue()


def test_control_characters_never_reach_the_terminal(refused, cli):
    name = "b\x1b[31m.png"
    root = data_set(Path("odd"), "ImageId,EncodedPixels\na.png,1 1\n", ["a.png"])
    (root / "train_images" / name).write_bytes(b"not an image")
    printed = refused("prepare", *TRAIN, "data.root=odd")
    with pytest.warns(CloudsegWarning) as caught:
        printed += cli("prepare", *TRAIN, "data.root=odd", "data.skip_bad=true")[1] + str(caught[0].message)
    assert "\x1b" not in printed and printed.count("b\\x1b[31m.png") >= 2


def test_the_version(cli):
    assert cli("--version") == (0, f"cloudseg {version('cloudseg')}\n")


def test_a_model_without_a_backbone_has_none_in_its_name(run):
    assert run.path.name == f"set-32x64-area-tiny-{run.identity.hash[:10]}"


def test_glob_sweeps_over_presets():
    assert list(expand(["loss=glob(bce*,exclude=*present)"], True)) == ["loss=bce", "loss=bce_dice"]
    assert len(expand(["augment=glob(*)"], True)) == 5
    with pytest.raises(CloudsegError, match="downsample has none"):
        expand(["downsample=glob(*)"], True)


@pytest.mark.parametrize(
    "setting", ["hydra.run.dir=out", "hydra.sweep.dir=out", "hydra.job.chdir=true", "hydra/sweeper=x"]
)
def test_a_setting_of_hydras_that_is_not_followed_is_pointed_out(setting):
    with pytest.warns(CloudsegWarning, match="has no effect.*output=FOLDER"):
        assert expand([setting, "seed=1"], False) == {"": ["seed=1"]}
