"""Hydra overrides to typed configurations."""

import itertools
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cloudseg.config.keys import Form, settings
from cloudseg.config.overrides import in_short, key_of, quote
from cloudseg.config.presets import CONF
from cloudseg.config.schema import Config
from cloudseg.runs.names import resolved
from cloudseg.system.errors import CloudsegError, unknown, warn

_KEYS = settings(Config())
_GROUPS = sorted(folder.name for folder in CONF.iterdir() if folder.is_dir() and folder.name != "hydra")
_FREE_FORM = tuple(name for name, each in _KEYS.items() if each.form is Form.ARGUMENTS)
_BEYOND_PRESETS = {
    "backbone": "or set backbone.name=ANY_ENCODER",
    "model": "or set model.arch=ANY_ARCHITECTURE",
    "experiment": "or find your own in FOLDER/experiment with 'hydra.searchpath=[file://FOLDER]'",
}

_SCHEMA = OmegaConf.structured(Config)

ConfigStore.instance().store("cloudseg_schema", _SCHEMA)


def parsed(override: str, multirun: bool) -> tuple[str, Override]:
    """An override in Hydra's grammar, and what Hydra makes of it."""
    text = _as_hydra_reads_it(override, multirun)
    try:
        return text, _parsed(text)
    except HydraException as error:
        raise CloudsegError(
            f"Cannot read '{override}' ({str(error).splitlines()[0]}). A setting is KEY=VALUE; quote a value "
            "with unusual characters, as in \"key='a b'\"."
        ) from None


def expand(overrides: Sequence[str], multirun: bool) -> dict[str, list[str]]:
    """Each arm's overrides, in Hydra's grammar, under the name that sets the arm apart."""
    choices = []
    for override in overrides:
        text, item = parsed(override, multirun)
        if _has_no_effect(key_of(override), overrides):
            warn(f"{override} has no effect: cloudseg runs the sweep and names the folders itself. See output=FOLDER.")
        elif not item.is_sweep_override():
            choices.append([text])
        elif multirun:
            choices.append([f"{item.get_key_element()}={value}" for value in swept_values(item, overrides)])
        else:
            raise CloudsegError(f"'{override}' is a sweep. Run it as `cloudseg train -m ...`, over a list of values.")
    return {
        " ".join(_in_a_name(value) for value, values in zip(arm, choices) if len(values) > 1): list(arm)
        for arm in itertools.product(*choices)
    }


def _in_a_name(override: str) -> str:
    """A list of images to leave out may be hundreds long."""
    if key_of(override) == "trainer.exclude" and isinstance(names := parsed(override, False)[1].value(), list):
        return f"trainer.exclude={in_short(names)}" if in_short(names) != names else override
    return override.lstrip("+")


def _has_no_effect(key: str, overrides: Sequence[str]) -> bool:
    """Whether this is a setting of Hydra's own that cloudseg would not follow."""
    if key.startswith("hydra.sweep."):
        return not any(key_of(each) == "hydra/launcher" for each in overrides)
    return key.startswith(("hydra.", "hydra/")) and not key.startswith(
        ("hydra.searchpath", "hydra.launcher", "hydra/launcher")
    )


def swept_values(sweep: Override, overrides: Sequence[str]) -> list[str]:
    """The values of one swept key."""
    key = sweep.key_or_group
    value: Any = sweep.value()
    if sweep.is_interval_sweep():
        low, high = value.start, value.end
        raise CloudsegError(
            f"An interval cannot be swept. Use `cloudseg tune`, or list values: {key}={low:g},{high:g}."
        )
    if not isinstance(value, Glob):
        return list(sweep.sweep_string_iterator())
    with own_hydra() as hydra:
        compose("config", [each for each in overrides if key_of(each) == "hydra.searchpath"])
        presets = hydra.config_loader.get_group_options(key)
    if not value.filter(presets):
        among = f"those of {key} are {', '.join(presets)}" if presets else f"{key} has none"
        raise CloudsegError(
            f"glob() chooses among presets, and matches none here: {among}. List the values: {key}=A,B."
        )
    return value.filter(presets)


def _path_parts(key: str, value: str) -> list[str]:
    """The paths that a value means in a sweep, where a comma may be part of a name or may separate two."""
    parts = value.split(",")
    if key in ("output", "cache.dir"):  # These change no result, so there is nothing to sweep.
        return [value]
    if len(parts) == 1 or not Path(value).exists():
        return parts
    if all(Path(part).exists() for part in parts):
        one, many = (shlex.quote(f"{key}={','.join(map(quote, each))}") for each in ([value], parts))
        raise CloudsegError(f"{key}={value} could be one path or several. Write {one} or {many}.")
    return [value]


def _as_hydra_reads_it(override: str, multirun: bool) -> str:
    """One override in Hydra's grammar, which refuses `=`, brackets and accents in a path or name without quotes."""
    key = key_of(override)
    start, equals, value = override.partition("=")
    if not equals and not override.startswith("~"):
        cure = f"For data, write data.root={override}. " if Path(override).is_dir() else ""
        raise CloudsegError(f"'{override}' is not KEY=VALUE. {cure}`cloudseg train --help` lists the main keys.")
    if key == "resize" and re.fullmatch(r"\d+,\d+", value):
        raise CloudsegError(f"resize is height x width, written HxW: resize={value.replace(',', 'x')}.")
    if key == "data.pseudo" and re.fullmatch(r"\[.*\]", value) and not Path(value).exists():
        raise CloudsegError(f"data.pseudo takes one teacher, not a list; got {value}. Name one run.")
    if start == "+experiment":  # The usual spelling in Hydra projects.
        return override[1:]
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    if key == "data.extra" and re.fullmatch(r"\[[^'\"]*\]", value) and "],[" not in value:
        return f"{start}=[{','.join(quote(each.strip()) for each in value[1:-1].split(',') if each.strip())}]"
    if key == "data.extra" and value.startswith(("[", "null,[")):
        return override
    setting = _KEYS.get(key)
    if setting and (setting.path or setting.form in (Form.TEXT, Form.PATTERN)) and value != "null" and not quoted:
        parts = _path_parts(key, value) if multirun and setting.form is not Form.PATTERN else [value]
        return f"{start}={','.join(each if each == 'null' else quote(each) for each in parts)}"
    if key in ("data.values", "data.ignore") and value != "null" and not quoted:  # Hydra would choke on #ff0000.
        swept = multirun and re.search(r"\},\{" if key == "data.values" else r"^[^(\[]*,", value)
        return override if swept else f"{start}={quote(value)}"
    return override


def to_config(overrides: Sequence[str]) -> Config:
    """Hydra composes the presets, and the other keys are set on the result."""
    overrides = [each for each in overrides if not is_launcher_setting(each)]
    for key in map(key_of, overrides):
        _check_key(key)
    values = [each for each in overrides if _sets_a_value(each)]
    presets = tuple(each for each in overrides if each not in values)
    searching = any(key_of(each) == "hydra.searchpath" for each in overrides)  # Those files may be edited.
    try:
        composed = OmegaConf.merge(_SCHEMA, _composed(presets, searching) if searching else _built_in(presets))
        for override in values:
            _set(composed, _parsed(override))
        config = OmegaConf.to_object(composed)
    except MissingConfigException as error:
        raise unknown("choice", error.missing_cfg_file, error.options or []) from None
    except (HydraException, OmegaConfBaseException) as error:
        cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else error
        key = getattr(cause, "full_key", None) or ""
        if preset := re.match(r"In '(.*)': \w+ raised while composing config:\n(.*)", str(error)):
            raise CloudsegError(
                f"Bad setting in the preset {preset[1]}: {preset[2]}. Check its keys, and that its first line "
                "is `# @package _global_`."
            ) from None
        raise CloudsegError(f"Bad setting{f' {key}' if key else ''}: {str(cause).splitlines()[0]}") from None
    assert isinstance(config, Config)
    return _with_full_paths(config)


def _sets_a_value(override: str) -> bool:
    key = key_of(override)
    if override.startswith("~"):  # Only an argument can be taken away.
        return key.startswith(_FREE_FORM) and key not in _FREE_FORM
    return key not in _GROUPS and not key.startswith("hydra")


def _set(config: Any, item: Override) -> None:
    key = item.key_or_group
    if not item.is_delete():  # The arguments of a model or a loss are not in the schema, and should need no `+`.
        return OmegaConf.update(config, key, item.value(), force_add=key.startswith(_FREE_FORM))
    section, _, name = key.rpartition(".")
    if name not in (arguments := OmegaConf.select(config, section) or {}):
        raise CloudsegError(f"~{key} takes away a setting that is not there. Remove it.")
    del arguments[name]


def _composed(presets: tuple[str, ...], searching: bool) -> Any:
    with own_hydra() as hydra:
        for override in presets if not searching else ():
            key, value = key_of(override), override.partition("=")[2].strip("'\"")
            if key in _GROUPS and value not in [*(options := hydra.config_loader.get_group_options(key)), ""]:
                raise unknown(key, value, [*options, *([_BEYOND_PRESETS[key]] if key in _BEYOND_PRESETS else [])])
        return OmegaConf.to_container(compose("config", list(presets)))


@lru_cache(maxsize=64)
def _built_in(presets: tuple[str, ...]) -> Any:
    """Composing takes a tenth of a second, and the arms of a sweep and the trials of `tune` share presets."""
    return _composed(presets, searching=False)


@lru_cache(maxsize=1024)
def _parsed(override: str) -> Override:
    return OverridesParser.create().parse_override(override)


def is_launcher_setting(override: str) -> bool:
    return key_of(override).startswith(("hydra/launcher", "hydra.launcher", "hydra.sweep"))


@contextmanager
def own_hydra() -> Iterator[Any]:
    """A Hydra over cloudseg's presets, even inside a program that has its own. That one is put back afterwards."""
    outer = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            yield GlobalHydra.instance().hydra
    finally:
        GlobalHydra.instance().hydra = outer


def _check_key(key: str) -> None:
    if key not in (*_KEYS, *_GROUPS) and not key.startswith(("hydra.", "hydra/", *_FREE_FORM)):
        section = [name for name in _KEYS if name.startswith(key.partition(".")[0] + ".")]
        namesakes = [name for name in _KEYS if name.endswith(f".{key}")]
        raise unknown("key", key, section or namesakes or [*_GROUPS, *_KEYS])


def _with_full_paths(config: Config) -> Config:
    """Make paths absolute, since a run is read later from other folders. Names below `data.root` stay as typed."""

    def full(path: str | None) -> Any:
        return path and str(Path(path).expanduser().absolute())

    def earlier_run(path: str | None) -> Any:
        """A run's name or hash is looked for in `output` first."""
        if path and not Path(path).expanduser().exists() and (resolved(output / path) / "run.json").exists():
            return full(str(output / path))
        return full(path)

    data = config.data
    output = Path(config.output).expanduser()
    root = Path(data.root or ".").expanduser()
    elsewhere = {
        name: full(value)
        for name, each in settings(data).items()
        if each.path and isinstance(value := each.value, str) and not (data.root and (root / value).exists())
        if Path(value).expanduser().exists()
    }
    extra = [
        full(each if Path(each).expanduser().exists() or not (root / each).exists() else str(root / each))
        for each in data.extra or ()
    ]
    return replace(
        config,
        data=replace(data, extra=extra, **elsewhere | {"root": full(data.root), "pseudo": earlier_run(data.pseudo)}),
        cache=replace(config.cache, dir=full(config.cache.dir)),
        backbone=replace(config.backbone, weights=full(config.backbone.weights)),
        model=replace(config.model, init_from=earlier_run(config.model.init_from)),
        output=str(output),
    )
