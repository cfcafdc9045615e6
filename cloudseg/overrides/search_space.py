"""The search space of `cloudseg tune`, from Hydra's own syntax for ranges."""

from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.types import Override

from cloudseg.config.keys import settings
from cloudseg.config.overrides import key_of
from cloudseg.config.schema import Config
from cloudseg.overrides.compose import parsed, swept_values
from cloudseg.system.errors import CloudsegError
from cloudseg.system.extras import require

_NOT_SEARCHED = ("fold", "folds", "seed", "metric", "data.submission_size", "output", "name")


def split_overrides(overrides: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """The overrides that are fixed, and an Optuna distribution for each key that is searched."""
    fixed = []
    space = {}
    for override in overrides:
        text, item = parsed(override, multirun=True)
        if not item.is_sweep_override():
            fixed.append(text)
        elif key_of(override) in _NOT_SEARCHED:
            raise CloudsegError(f"{key_of(override)} cannot be tuned: that would pick a lucky score. Give one value.")
        else:
            space[item.get_key_element()] = _distribution(item, overrides)
    if not space:
        raise CloudsegError(
            "Nothing is searched. Give ranges, as in 'trainer.lr=tag(log,interval(1e-4,1e-2))' or loss=bce,bce_dice."
        )
    return fixed, space


def _distribution(item: Override, overrides: Sequence[str]) -> Any:
    kinds = require("optuna", "cloudseg tune", "'cloudseg[tune]'").distributions
    if not item.is_interval_sweep():
        return kinds.CategoricalDistribution(swept_values(item, overrides))
    interval: Any = item.value()
    setting = settings(Config()).get(item.key_or_group)
    whole = isinstance(interval.start, int) or (setting and type(setting.default) is int)
    try:
        if whole:
            return kinds.IntDistribution(int(interval.start), int(interval.end), log="log" in interval.tags)
        return kinds.FloatDistribution(interval.start, interval.end, log="log" in interval.tags)
    except ValueError as error:
        raise CloudsegError(f"Cannot search {item.input_line}: {error}") from None
