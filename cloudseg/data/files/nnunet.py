"""The `dataset.json` of nnU-Net and of the Medical Segmentation Decathlon, and nnU-Net's file for each channel."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from cloudseg.config.mask_values import BACKGROUND, IGNORE
from cloudseg.system.digests import stamp_of
from cloudseg.system.files import reading
from cloudseg.system.names import find_path, folded

DESCRIPTION = "dataset.json"
_FURTHER_CHANNEL = re.compile(r"_(?!0000)0\d{3}$")


class Description(NamedTuple):
    names: dict[int, str]
    """Each value's class. With regions, it is the one that the value is written for."""
    regions: dict[str, list[int]]
    """The values of each class, if classes share some. Later ones are written over earlier ones."""
    channels: list[str]

    @staticmethod
    def read(path: Path | None) -> "Description":
        return _read(path, stamp_of(path)) if path else Description({}, {}, [])


@lru_cache(maxsize=16)
def _read(path: Path, stamp: object) -> Description:
    with reading(path, "Mend it, or remove it and name the classes with data.values."):
        content = json.loads(path.read_bytes())
        if not (isinstance(content, dict) and isinstance(content.get("labels", {}), dict)):
            return Description({}, {}, [])
        channels = content.get("channel_names") or content.get("modality") or {}
        labels: dict[str, Any] = content.get("labels", {})
        if all(key.isdecimal() for key in labels) and not all(isinstance(each, int) for each in labels.values()):
            pairs = [(str(name), [int(value)]) for value, name in labels.items()]
        else:
            pairs = [(name, list(map(int, own if isinstance(own, list) else [own]))) for name, own in labels.items()]
        pairs = [(folded(name) if folded(name) in (BACKGROUND, IGNORE) else name, own) for name, own in pairs]
        names = {value: name for name, own in pairs for value in own}
        regions = {name: own for name, own in pairs if name not in (BACKGROUND, IGNORE) and own != [0]}
        if len({value for own in regions.values() for value in own}) == sum(
            map(len, regions.values())
        ):  # None is shared.
            regions = {}
        names |= dict(zip(map(int, content.get("regions_class_order") or ()), regions))
        return Description(
            names and names | {0: BACKGROUND}, regions, [str(channels[key]) for key in sorted(channels, key=int)]
        )


def channel_count(image: Path) -> int:
    """How many files each image has, if this is one of several in nnU-Net's layout. Otherwise it is 0."""
    if not re.search(r"_0\d{3}$", image.stem):
        return 0
    count = len(Description.read(find_path(image.absolute().parent.parent, DESCRIPTION)).channels)
    return count if count > 1 and image.with_stem(f"{image.stem[:-4]}0001").exists() else 0  # RGB is one file.


def is_a_further_channel(image: Path) -> bool:
    return bool(_FURTHER_CHANNEL.search(image.stem))


def first_channels(paths: Mapping[str, Path]) -> dict[str, Path]:
    """An image goes by the file of its first channel."""
    return {name: path for name, path in paths.items() if not is_a_further_channel(path)}
