"""What the values in label volumes mean: from the settings, from `dataset.json`, or else a class for each."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import BACKGROUND, IGNORE, OTHER, parse_value, values_setting
from cloudseg.data.formats.rle_tables import ONLY_CLASS
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.files import reading


class Description(NamedTuple):
    """The `dataset.json` of the Medical Segmentation Decathlon, or of nnU-Net."""

    names: dict[int, str]
    """Each value's class. There are none if the classes are regions, which share values."""
    channels: list[str]

    @staticmethod
    def read(path: Path | None) -> "Description":
        if not path:
            return Description({}, [])
        with reading(path, "Mend it, or remove it and name the classes with data.values."):
            content = json.loads(path.read_bytes())
            labels: dict[str, Any] = content.get("labels", {})
            channels = content.get("channel_names") or content.get("modality") or {}
            if any(isinstance(each, list) and len(each) > 1 for each in labels.values()):
                labels = {}
            if all(key.isdecimal() for key in labels) and not all(isinstance(each, int) for each in labels.values()):
                names = {int(value): str(name) for value, name in labels.items()}
            else:
                names = {int(value[0] if isinstance(value, list) else value): name for name, value in labels.items()}
            names = {
                value: name.lower() if name.lower() in (BACKGROUND, IGNORE) else name for value, name in names.items()
            }
            return Description(
                names and names | {0: BACKGROUND}, [str(channels[key]) for key in sorted(channels, key=int)]
            )


def meanings(found: Collection[int], data: DataConfig, described: dict[int, str], place: object) -> dict[int, str]:
    """Each value's class, or "background" or "ignore". `found` are the values that the labels have."""
    ignored = {int(parse_value(each, "data.ignore")[0]): IGNORE for each in data.ignore or ()}
    drawn = sorted(set(found) - {0, *ignored})
    if typed := data.values or (not described and data.legend):
        names = {int(parse_value(value)[0]): name for value, name in typed.items() if value != OTHER}
        names |= {value: typed[OTHER] for value in drawn if value not in names and OTHER in typed}
    elif data.classes:
        classes = [name for name in data.classes if name != BACKGROUND]
        names = dict(zip(drawn if len(drawn) == len(classes) else range(1, len(classes) + 1), classes))
    else:
        names = (
            described or {value: ONLY_CLASS if len(drawn) == 1 else str(value) for value in drawn} or {1: ONLY_CLASS}
        )
    names = {0: BACKGROUND} | names | ignored
    if unnamed := [value for value in drawn if value not in names]:
        setting = values_setting({str(value): names.get(value, "NAME") for value in sorted({*names, *drawn})})
        raise CloudsegError(
            f"The labels of {place} have values that no class is named for: {some(unnamed)}. Name every value with "
            f"{setting}, where a name may also be background or ignore."
        )
    return dict(sorted(names.items()))
