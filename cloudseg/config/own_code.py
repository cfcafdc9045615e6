"""The user's own code that a configuration names, and its hashes."""

from collections.abc import Iterator
from typing import Any

from cloudseg.config.schema import Config
from cloudseg.system.digests import digest_of
from cloudseg.system.plugins import is_import_path
from cloudseg.system.user_code import code_digest


def _transform_names(transforms: Any) -> Iterator[str]:
    for each in transforms if isinstance(transforms, list) else ():
        if isinstance(each, dict):
            yield str(each.get("name"))
            yield from _transform_names(each.get("transforms"))


def import_paths(config: Config) -> dict[str, list[str]]:
    """The import paths that a configuration holds, by key."""
    names = {
        "model.arch": [config.model.arch],
        "loss.custom": [config.loss.custom or ""],
        "augment.albumentations": list(_transform_names(config.augment.albumentations)),
        "trainer.optimizer": [config.trainer.optimizer],
        "trainer.schedule": [config.trainer.schedule],
        "trainer.callbacks": config.trainer.callbacks,
        "downsample": [config.downsample],
        "metric": [config.metric.partition(":")[0]],
    }
    return {key: paths for key, each in names.items() if (paths := list(filter(is_import_path, each)))}


def code_digests(config: Config) -> dict[str, str]:
    """The hash of the code behind each import path that is the user's own."""
    paths = (path for each in import_paths(config).values() for path in each)
    return {path: digest for path in paths if (digest := code_digest(path))}


def code_contents(config: Config) -> dict[str, str]:
    """The hash of the user's own code, by the key that names it."""
    digests = code_digests(config)
    by_key = {key: [digests[path] for path in paths if path in digests] for key, paths in import_paths(config).items()}
    return {key: each[0] if len(each) == 1 else digest_of(each)[:10] for key, each in by_key.items() if each}
