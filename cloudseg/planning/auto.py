"""`experiment=auto` as a step of the job. A plan is made once, and is then kept in `output`."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from cloudseg.config.hashing import HASH_VERSION, hashed_settings
from cloudseg.config.overrides import key_of
from cloudseg.config.schema import Config
from cloudseg.data.finding.layout import Discovery, Layout
from cloudseg.data.sources.source import Source, open_source
from cloudseg.kinds import all_kinds
from cloudseg.planning.plan import MINUTES, Choice, Plan, load_plan, overrides_of, save_plan, show_plan
from cloudseg.planning.planner import plan_for
from cloudseg.system.console import say
from cloudseg.system.digests import digest_of
from cloudseg.system.files import advising, locked

_OF_THE_FOLDS = ("folds", "fold", "data.validation", "data.groups", "data.group_pattern", "data.test")


def planned_settings(config: Config, typed: Collection[str], discover: Discovery, keep: bool) -> list[str]:
    """`config` has the typed settings alone. Without `keep`, a new plan is only shown."""
    layout = discover(replace(config.data.without_added(), objects=True))
    source = open_source(layout, "train", config.cache.folder)
    path = Path(config.output) / "plans" / f"{digest_of([HASH_VERSION, source.key, _request(config, typed)])[:16]}.json"
    is_new = not path.exists()
    choices = _new_plan(config, typed, layout, source, discover) if is_new else load_plan(path)
    if is_new and keep:
        with advising("Name it with output=FOLDER."), locked(path):
            if not path.exists():  # Another copy of the command may have planned meanwhile.
                save_plan(path, choices)
        choices = load_plan(path)
    say(f"The plan{f', kept in {path}' if path.exists() else ''}:\n{show_plan(choices)}\n")
    return overrides_of(choices)


def _new_plan(
    config: Config, typed: Collection[str], layout: Layout, source: Source, discover: Discovery
) -> list[Choice]:
    """The first choice may be to read the data as another kind. It turns on one key of `data`."""
    claims = (kind.planner().claim(Plan(config, typed), layout, source) for kind in all_kinds())
    if not (claim := next(filter(None, claims), None)):
        return plan_for(config, typed, layout, source)
    turned_on: dict[str, Any] = {key_of(claim.settings[0]).removeprefix("data."): True}
    config = replace(config, data=replace(config.data, **turned_on))
    layout = discover(replace(layout.data, **turned_on))
    return [claim, *plan_for(config, typed, layout, open_source(layout, "train", config.cache.folder))]


def _request(config: Config, typed: Collection[str]) -> object:
    """All that a plan depends on, but for the data and the machine."""
    hashed = hashed_settings(config)
    chosen = {key: value for key, value in hashed.items() if {key, key.partition(".")[0]} & set(typed)}
    chosen.pop("seed", None)
    data = config.data
    folds = (
        config.folds,
        config.fold,
        data.validation,
        data.groups,
        data.group_pattern,
        bool(data.test),
        bool(data.folds_file),
    )
    own = sorted(
        key
        for key in typed
        if key in (*_OF_THE_FOLDS, "data.volumes", "data.scenes", "data.regions") or key.startswith("model.args.")
    )
    return (
        chosen,
        own,
        folds,
        config.model.args,
        config.task,
        config.metric,
        float(config.trainer.max_minutes or MINUTES),
    )
