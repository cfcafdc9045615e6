"""The settings of runs and packs of version 1."""

import copy
import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from cloudseg.system.digests import digest_of

Values = dict[str, Any]
_MOVED_MODEL = re.compile(r"^cloudseg\.models\.((?:hybrid|light|multi_probe|probe|slim)\.\w+)$")


@cache
def _left_out() -> dict[str, Values]:
    return dict(yaml.safe_load(Path(__file__).with_name("settings_v1.yaml").read_bytes()))


def _place(values: Values, name: str) -> tuple[Values, str]:
    section, _, key = name.rpartition(".")
    return values.setdefault(section, {}) if section else values, key


def _completed(stored: Values) -> Values:
    values = copy.deepcopy(stored)
    for name, value in copy.deepcopy(_left_out()["hashed"] | _left_out()["other"]).items():
        section, key = _place(values, name)
        section.setdefault(key, value)
    return values


def upgraded_settings(stored: Values) -> Values:
    """The content of `config.yaml`, or a pack's settings, in today's keys."""
    values = _completed(stored)
    if white := values["data"].pop("white_level"):
        values["data"]["window"] = [[0, white]]
    values["model"]["arch"] = _MOVED_MODEL.sub(r"cloudseg.models.decoders.\1", values["model"]["arch"])
    values["predict"]["slide"] = None  # It was a guess for all images. Today each image is judged.
    return values


def hash_of_version_1(stored: Values, identity: Values) -> str:
    """The hash that a run's `run.json` holds if `stored` are the settings that it was trained with."""
    values, changed = _completed(stored), {}
    for name, left_out in _left_out()["hashed"].items():
        section, key = _place(values, name)
        if section[key] != left_out:
            changed[name] = section[key]
    return digest_of([changed, identity["extras"], identity["data"], identity["split"]])
