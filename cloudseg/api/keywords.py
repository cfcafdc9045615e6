"""Keywords, as the overrides that the command line would take."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cloudseg.config.keys import Form, settings
from cloudseg.config.overrides import key_of, spelt
from cloudseg.config.presets import CONF
from cloudseg.config.reference import SECTIONS
from cloudseg.config.schema import CacheConfig, Config
from cloudseg.data.sources.in_memory import data_settings
from cloudseg.overrides.compose import expand, to_config
from cloudseg.system.errors import CloudsegError, unknown

_KEYS = settings(Config())
_SECTIONS = SECTIONS.keys() - {""}
_SHORT = {"minutes": "trainer.max_minutes", "cache_dir": "cache.dir"}
_SIZES = ("resize", "tiles.size", "data.submission_size", "data.label_size", "data.demo_size")
_OF_A_SOURCE = ("data.root", "data.images")


def overrides_for(strings: Sequence[Any], data: Any, keywords: Mapping[str, Any]) -> list[str]:
    """All the overrides of a call."""
    for each in strings:
        if not isinstance(each, str):
            cure = "Unpack it, as in **settings" if isinstance(each, Mapping) else "Data goes in as data=..."
            raise CloudsegError(
                f"Settings are keywords, or strings such as 'fold=all'; got {type(each).__name__}. {cure}."
            )
    if isinstance(data, Mapping) or _is_a_preset(data):
        keywords, data = {**keywords, "data": data}, None
    pairs = [pair for name, value in keywords.items() for pair in _flattened(_full_name(name), value)]
    if len(values := dict(pairs)) < len(pairs):
        raise CloudsegError(f"{Counter(key for key, _ in pairs).most_common()[0][0]} is given twice. Remove one.")
    if twice := set(values) & set(map(key_of, strings)):
        raise CloudsegError(f"{min(twice)} is given both as a string and as a keyword. Remove one of them.")
    own = {key.removeprefix("data."): values.pop(key) for key in list(values) if key.startswith("data.")}
    if data is not None:
        config = to_config(
            expand([each for each in strings if key_of(each) in (*_OF_A_SOURCE, "cache.dir")], False)[""]
        )
        typed = {name: getattr(config.data, name) for name in ("root", "images") if getattr(config.data, name)}
        own = data_settings(data, typed | own, CacheConfig(values.get("cache.dir", config.cache.dir)).folder)
        taken = {key_of(each).removeprefix("data.") for each in strings if key_of(each) not in _OF_A_SOURCE}
        own = {name: value for name, value in own.items() if name not in taken}
    values |= {f"data.{name}": value for name, value in own.items()}
    return [*strings, *(f"{key}={spelt(_plain(key, value))}" for key, value in values.items())]


def _is_a_preset(data: Any) -> bool:
    return (
        isinstance(data, str) and data in {each.stem for each in CONF.glob("data/*.yaml")} and not Path(data).exists()
    )


def _full_name(name: str) -> str:
    """A keyword is a key, or the last word of just one."""
    if name in _KEYS or name in _SECTIONS or name == "experiment" or "." in name:
        return name
    found = [_SHORT[name]] if name in _SHORT else [key for key in _KEYS if key.endswith(f".{name}")]
    if len(found) > 1:
        forms = (f"{key.partition('.')[0]}={{{name!r}: ...}}" for key in found)
        raise CloudsegError(f"{name} could mean {' or '.join(found)}. Write {' or '.join(forms)}.")
    if not found:
        error = unknown(
            "setting", name, {*_SHORT, "experiment", *_SECTIONS, *(key.rpartition(".")[2] for key in _KEYS)}
        )
        raise CloudsegError(f"{str(error).partition(' Choose from')[0]} help(cloudseg.train) lists them all.")
    return found[0]


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping) and (name in _SECTIONS or (name in _KEYS and _KEYS[name].form is Form.ARGUMENTS)):
        for key, each in value.items():
            yield from _flattened(f"{name}.{key}", each)
    elif name in ("model", "loss") and callable(value):
        yield f"{name}.{'arch' if name == 'model' else 'custom'}", value
    else:
        yield name, value


def _plain(key: str, value: Any) -> Any:
    """A value of Python's own types, with paths and classes as text."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}.{value.__qualname__}"
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping) and key == "data.values":  # It has a grammar of its own, without escapes.
        names = (f'"{each}"' if "'" in str(each) else f"'{each}'" for each in value.values())
        return "{" + ",".join(f"{_plain(key, each)}:{name}" for each, name in zip(value, names)) + "}"
    if isinstance(value, Mapping):
        return {_plain(key, name): _plain(key, each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        is_a_colour = key in ("data.values", "data.ignore") and isinstance(value, tuple) and len(value) == 3
        if key in _SIZES or is_a_colour:
            return ("/" if is_a_colour else "x").join(map(str, value))
        return [_plain(key, each) for each in value]
    if not isinstance(value, str | int | float | None):
        cure = " Give its class, which is made anew for each fold." if type(value).__module__ != "builtins" else ""
        raise CloudsegError(f"{key} cannot be a {type(value).__name__}.{cure}")
    return value
