"""Keywords give the configuration that the command line's strings do."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.api.keywords import overrides_for
from cloudseg.config.keys import settings
from cloudseg.config.schema import Config
from cloudseg.overrides.compose import expand, to_config
from tests.helpers import PROJECT
from tests.plugins import Tiny


def config_of(*strings, data=None, **keywords):
    return to_config(expand(overrides_for(strings, data, keywords), False)[""])


@pytest.mark.parametrize(
    ("keywords", "strings"),
    [
        ({"minutes": 5, "fold": "all"}, "trainer.max_minutes=5 fold=all"),
        ({"trainer": {"lr": 1e-5, "epochs": np.int64(3)}}, "trainer.lr=0.00001 trainer.epochs=3"),
        ({"lr": np.float64(0.5), "trainer.ema": 0.9}, "trainer.lr=0.5 trainer.ema=0.9"),
        ({"resize": (64, 96), "tiles": "grid", "tiles.size": [32, 32]}, "resize=64x96 tiles=grid tiles.size=32x32"),
        ({"model": "fpn", "backbone": {"pretrained": False}}, "model=fpn backbone.pretrained=false"),
        ({"model": {"arch": Tiny, "args": {"norm": False}}}, "model.arch=tests.plugins.Tiny model.args.norm=false"),
        ({"model": Tiny}, "model.arch=tests.plugins.Tiny"),
        ({"values": {1: "a", (255, 0, 0): "b"}, "ignore": 9}, "data.values={1:a,255/0/0:b} data.ignore=9"),
        ({"validation": None, "data": "severstal"}, "data=severstal data.validation=null"),
        ({"data": {"root": Path("x"), "bands": (2, 1, 0)}}, "data.root=x data.bands=[2,1,0]"),
    ],
)
def test_keywords_are_settings(keywords, strings):
    assert config_of(**keywords) == to_config(expand(strings.split(), False)[""])


@pytest.mark.parametrize("text", ["a b", "it's, [1]", "null", "1", "${oc.env:HOME}", "a=b", "zèbre", 'x"y', "a:b}"])
def test_text_stays_text(text):
    config = config_of(data=text, name=text, classes=[text, "other"])
    assert (Path(config.data.root).name, config.name, config.data.classes) == (text, text, [text, "other"])
    if text != "null":  # That is the background.
        assert config_of(values={7: text}).data.values == {"7": text}


def test_a_folder_comes_before_a_preset_of_its_name():
    Path("camvid").mkdir()
    assert config_of(data="camvid").data.root == str(Path("camvid").absolute())


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ([{"fold": 1}], {}, r"Unpack it, as in \*\*settings"),
        ([np.zeros(3)], {}, "Data goes in as data="),
        ([], {"epoch": 3}, "Did you mean 'epochs'"),
        ([], {"trainer": {"rate": 3}}, "Unknown key 'trainer.rate'"),
        ([], {"gamma": 1}, "could mean augment.gamma or loss.gamma"),
        ([], {"epochs": "many"}, "trainer.epochs must be a whole number"),
        ([], {"minutes": "five"}, "trainer.max_minutes"),
        ([], {"model": Tiny(3, 1)}, "Give its class"),
        ([], {"classes": {"a", "b"}}, "cannot be a set"),
        (["fold=1"], {"fold": 2}, "fold is given both"),
        ([], {"minutes": 1, "trainer": {"max_minutes": 2}}, "trainer.max_minutes is given twice"),
        ([], {"data": 3}, "data is a folder"),
        ([], {"data": "nowhere"}, "does not exist"),
        (["data.root=a"], {"data": "b"}, "both name the folder"),
        ([], {"resume": 3}, "Give a run"),
    ],
)
def test_every_mistake_is_a_cloudseg_error(arguments, keywords, message):
    with pytest.raises(cloudseg.CloudsegError, match=message):
        cloudseg.train(*arguments, **keywords)


def test_help_has_every_key_and_types_are_shipped():
    assert [name for name in settings(Config()) if f" {name}: " not in inspect.getdoc(cloudseg.train)] == []
    assert "](" not in cloudseg.train.__doc__
    assert (PROJECT / "cloudseg" / "py.typed").exists()
