"""The hash that names a run. docs/runs.md says what it covers.

Every spelling here is in users' folder names, so a change would lose their runs.
"""

from typing import Any, NamedTuple

from cloudseg.config.contents import Contents
from cloudseg.config.keys import settings
from cloudseg.config.schema import Config
from cloudseg.system.digests import digest_of


class Hashes(NamedTuple):
    run: str
    """The hash of everything that shapes the result."""
    training: str
    """The hash of everything that shapes the weights."""


def hashed_settings(config: Config) -> dict[str, Any]:
    """The value of every key that is part of the hash, by its dotted name."""
    return {name: setting.value for name, setting in settings(config).items() if setting.hashed}


def hashes_of(config: Config, contents: Contents, data_hash: str, split_hash: str) -> Hashes:
    """A run's hashes. A key at its neutral value is left out, so that a new key moves no run that exists."""
    changed = {name: each for name, each in settings(config).items() if each.hashed and each.value != each.neutral}
    values = {name: each.value for name, each in changed.items()}
    for_training = {name: each.value for name, each in changed.items() if not each.after_training}
    return Hashes(
        run=digest_of([values, contents.to_dict(), data_hash, split_hash]),
        training=digest_of([for_training, contents.for_training.to_dict(), data_hash, split_hash]),
    )
