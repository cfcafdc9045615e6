"""The hashes that name a run: of its settings, of what they point to, and of its data. docs/runs.md has the details."""

from typing import Any, NamedTuple

from cloudseg.config.contents import Contents
from cloudseg.config.keys import settings
from cloudseg.config.schema import Config
from cloudseg.system.digests import digest_of

HASH_VERSION = 2
"""It goes up whenever a release gives another result for the same settings and data."""


class Hashes(NamedTuple):
    run: str
    """The hash of everything that shapes the result."""
    training: str
    """The hash of everything that shapes the weights."""


def hashed_settings(config: Config) -> dict[str, Any]:
    """The value of every key that is part of the hash, by its dotted name."""
    return {name: setting.value for name, setting in settings(config).items() if setting.hashed}


def hashes_of(config: Config, contents: Contents, data_hash: str, split_hash: str) -> Hashes:
    for_training = {
        name: each.value for name, each in settings(config).items() if each.hashed and not each.after_training
    }
    return Hashes(
        run=digest_of([HASH_VERSION, hashed_settings(config), contents.to_dict(), data_hash, split_hash]),
        training=digest_of([HASH_VERSION, for_training, contents.for_training.to_dict(), data_hash, split_hash]),
    )
