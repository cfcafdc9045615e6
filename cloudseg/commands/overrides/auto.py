"""`experiment=auto`: the overrides of the plan for a command. A plan is made once, and is then kept in `output`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from cloudseg.config.hashing import HASH_VERSION, hashed_settings
from cloudseg.config.overrides import key_of
from cloudseg.config.schema import Config
from cloudseg.data.finding.layout import discover
from cloudseg.data.sources.source import open_source
from cloudseg.planning.plan import MINUTES, Plan, load_plan, overrides_of, save_plan, show_plan
from cloudseg.system.console import say
from cloudseg.system.digests import digest_of
from cloudseg.system.files import advising, locked

_OF_THE_FOLDS = ("folds", "fold", "data.validation", "data.groups", "data.group_pattern", "data.test")


def is_auto(overrides: Sequence[str]) -> bool:
    return [each.partition("=")[2].strip("'\"") for each in overrides if key_of(each) == "experiment"][-1:] == ["auto"]


def planned_overrides(config: Config, typed: Collection[str], keep: bool) -> list[str]:
    """`config` has the typed settings alone. Without `keep`, a new plan is only shown."""
    from cloudseg.planning.planner import as_volumes, plan_for  # Other commands need none of its libraries.
    from cloudseg.planning.scenes import as_scenes

    layout = discover(replace(config.data.without_added(), objects=True))
    source = open_source(layout, "train", config.cache.folder)
    path = Path(config.output) / "plans" / f"{digest_of([HASH_VERSION, source.key, _request(config, typed)])[:16]}.json"
    is_new = not path.exists()
    joining = as_volumes(config, layout, source) if is_new else None
    if joining:
        layout = discover(replace(layout.data, volumes=True))
        source = open_source(layout, "train", config.cache.folder)
    elif is_new and (joining := as_scenes(Plan(config, typed), layout, source)):
        source = source.as_scenes()
        config = replace(
            config, data=replace(config.data, regions="data.regions=true" in joining.settings or config.data.regions)
        )
    choices = [*filter(None, [joining]), *plan_for(config, typed, layout, source)] if is_new else load_plan(path)
    if is_new and keep:
        with advising("Name it with output=FOLDER."), locked(path):
            if not path.exists():  # Another copy of the command may have planned meanwhile.
                save_plan(path, choices)
        choices = load_plan(path)
    say(f"The plan{f', kept in {path}' if path.exists() else ''}:\n{show_plan(choices)}\n")
    return overrides_of(choices)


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
