"""Which data a command means: the preset that fits its table, the competition's files, or else the demo."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from cloudseg.cli.compose import key_of, to_config
from cloudseg.config.presets import default_data_preset
from cloudseg.config.schema import Config
from cloudseg.data.demo import demo_root
from cloudseg.data.formats.rle_tables import RleTable
from cloudseg.data.sources import locate
from cloudseg.data.sources.opening import label_table
from cloudseg.geometry.resize import parse_size
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError

NO_DATA = """\
The competition's files were not found in data/ or in Kaggle's input folder. To get them, accept the rules at
https://www.kaggle.com/c/{kaggle} and run:
    kaggle competitions download -c {kaggle} -p data && unzip -q data/*.zip -d data
or name their folder with data.root=FOLDER. Using the drawn demo data instead, with a small model.
"""


def configure(overrides: Sequence[str]) -> Config:
    """The configuration for these overrides, with its data found."""
    config = to_config(overrides)
    default = default_data_preset()
    data = config.data
    chosen = any(key_of(override) == "data" for override in overrides)
    if not (data.root or data.images or data.source or data.demo_images):
        if root := locate.search(data):
            config.data = data = replace(data, root=str(root.absolute()))
        elif data.name == default and not (data.labels or data.masks):
            _say_once(NO_DATA.format(kaggle=data.kaggle))
            return configure([*(each for each in overrides if key_of(each) != "data"), "data=demo"])
        else:
            raise CloudsegError(f"data={data.name} needs its files. Name their folder with data.root=FOLDER.")
    if not data.root and data.demo_images:
        root = demo_root(config.cache.folder, data.demo_images, parse_size(data.demo_size, "data.demo_size"))
        config.data = replace(data, root=str(root))
    elif not chosen and data.name == default:
        table = label_table(data)
        preset = RleTable(table, data).layout.known.preset if table else "generic"
        if preset != default:
            config = to_config([*overrides, f"data={preset}"])
            config.data.root = data.root
    return config


@cache
def _say_once(message: str) -> None:
    say(message)
