import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cloudseg
from cloudseg.config import keys, schema
from cloudseg.config.presets import CONF
from cloudseg.overrides.compose import expand, to_config
from cloudseg.pipeline import planned
from cloudseg.system.errors import CloudsegError
from tests.helpers import PROJECT, data_set

PRESETS = [f"{path.parent.name}={path.stem}" for path in sorted(CONF.glob("*/*.yaml")) if path.stem != "custom"]


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.sampled(3)
def test_every_shipped_config_composes(preset):
    config = to_config([preset])
    is_cut = config.data.scenes or config.tiles.mode != "none"
    assert config.tier.size or is_cut or (config.resize == "native" and preset.startswith("experiment"))


def test_the_defaults_are_those_of_the_design():
    default = to_config([])
    assert (default.backbone.name, default.folds, default.fold, default.output) == (
        "tu-resnet18.a1_in1k",
        5,
        "0",
        "runs",
    )
    assert default.data.scoring_size == (350, 525) and len(default.tiers) == 6
    assert to_config(["resize=280x420", "experiment=winner"]).tier.size == (280, 420)


@pytest.mark.parametrize(
    ("override", "hint"),
    [
        ("trainer.epoch=3", "Did you mean 'trainer.epochs'"),
        ("epochs=3", "trainer.epochs"),
        ("resise=64x96", "Did you mean 'resize'"),
        ("downsample=bilinear", "stride, nearest, area, linear, cubic, lanczos, dct"),
        ("backbone=resnet19", "resnet18"),
        ("trainer.precision=16", "auto, fp16, bf16, fp32"),
        ("trainer.epochs=many", "trainer.epochs"),
        ("trainer.epochs=0", "at least 1"),
        ("trainer.devices=0", "from 1"),
        ("resize=320", "HxW"),
        ("fold=7", "Choose 0 to 2"),
        ("downsample=area,stride", "-m"),
        ("data.root=nowhere", "nowhere does not exist"),
        ("data.root=.", "Found no labels"),
        ("data.labels=nothing.csv", "nothing.csv does not exist"),
        ("oops", "KEY=VALUE"),
        ("seed=(", "Cannot read"),
    ],
)
def test_a_mistake_gets_one_message(override, hint, tiny, cli):
    status, printed = cli("train", *tiny, override)
    assert status == 1 and hint in printed and printed.count("Error: ") == 1


@settings(max_examples=40)
@given(st.text("aé =[](){},:'\\$*+#", min_size=1, max_size=8))
def test_an_ordinary_path_works_as_typed(name):
    (arm,) = expand([f"cache.dir=/{name}"], multirun=False).values()
    assert to_config(arm).cache.dir == f"/{name}"


def test_a_sweep_is_the_product_of_its_lists():
    arms = expand(["seed=range(2)", "fold=all", "resize=64x96,native"], multirun=True)
    assert list(arms) == [f"seed={seed} resize={size}" for seed in (0, 1) for size in ("64x96", "native")]


def test_the_competitions_files_are_found_in_data(scenes):
    shutil.copytree(scenes, "data")
    assert planned([]).data.root == str(Path("data").absolute())


@pytest.mark.parametrize(
    ("header", "preset", "size"),
    [
        ("Image_Label,EncodedPixels", "clouds", (350, 525)),
        ("ImageId,EncodedPixels", "generic", None),
        ("img;rle_mask", "carvana", None),
    ],
)
def test_the_header_chooses_the_preset(header, preset, size, tmp_path):
    found = planned([f"data.root={data_set(tmp_path, header)}", "resize=8x8"])
    assert (found.data.name, found.data.scoring_size, found.resize) == (preset, size, "8x8")


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "cloudseg", *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0 and "usage: cloudseg" in result.stdout
    assert not any(f" {name}\n" in result.stderr for name in ("torch", "numpy", "hydra"))


def test_the_public_api():
    assert cloudseg.__all__ == [
        "Annotation",
        "Callback",
        "CloudsegError",
        "DownsampleMethod",
        "Loader",
        "Metric",
        "Reader",
        "Run",
        "Segmenter",
        "Store",
        "TrainingFold",
        "compare",
        "evaluate",
        "inspect",
        "leaderboard",
        "load",
        "mask2rle",
        "pack",
        "prepare",
        "rle2mask",
        "train",
    ]
    assert all(callable(getattr(cloudseg, name)) for name in cloudseg.__all__)


def test_every_key_is_documented():
    page = (PROJECT / "docs" / "configuration.md").read_text()
    assert [name for name in keys.settings(schema.Config()) if f"| `{name}`" not in page] == []
    assert page == runpy.run_path(PROJECT / "docs" / "write_keys.py")["written"](), "Run `make docs`."


def test_the_demo_gives_way_to_a_chosen_model_and_backbone():
    chosen = to_config(["data=demo", "experiment=quick", "model=unet", "backbone=resnet34"])
    assert (chosen.model.arch, chosen.model.args, chosen.backbone.name) == ("Unet", {}, "tu-resnet34.a1_in1k")
    assert not chosen.backbone.pretrained and chosen.data.scoring_size == (350, 525)


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["{root}"], "write data.root={root}."),
        (["data.root={root}/train_images"], "this:\n  data.root={root}\n"),
        (["data.root={root}", "resize=320,480"], "resize=320x480"),
        (["epochs=1"], "Did you mean 'trainer.epochs'?\n"),
    ],
)
def test_a_newcomers_slip_gets_the_command_that_was_meant(arguments, hint, scenes, cli):
    status, printed = cli("train", *(each.format(root=scenes) for each in arguments))
    assert status == 1 and hint.format(root=scenes) in printed


def test_arguments_are_set_and_taken_away_in_the_order_typed():
    assert to_config(["model.args.a=1", "~model.args.a", "model.args.b=2"]).model.args == {"b": 2}
    assert list(to_config(["model=fpn_slim", "~model.args.decoder_pyramid_channels"]).model.args) == [
        "decoder_segmentation_channels"
    ]
    with pytest.raises(CloudsegError, match="is not there"):
        to_config(["~model.args.a", "model.args.a=1"])
    with pytest.raises(CloudsegError, match="Unknown model 'null'"):
        to_config(["model=null"])


def test_a_composition_leaves_nothing_behind_for_the_next():
    to_config(["model=fpn_slim", "model.args.a=1"]).model.args["b"] = 2
    assert len(to_config(["model=fpn_slim"]).model.args) == 2
