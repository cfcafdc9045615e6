"""The hash that names a run. docs/runs.md says what it covers.

Every spelling here is in users' folder names, so a change would lose their runs.
"""

from typing import Any, NamedTuple

from cloudseg.config.keys import settings
from cloudseg.config.schema import Config
from cloudseg.system.digests import digest_of

# These keys act after training, so runs that differ only in them can share their weights.
_AFTER_TRAINING = ("predict.", "rule.", "data.submission_size", "metric")


class Hashes(NamedTuple):
    run: str
    """Of everything that shapes the result."""
    training: str
    """Of everything that shapes the weights."""


def hashed_settings(config: Config) -> dict[str, Any]:
    """The value of every key that is part of the hash, by its dotted name."""
    return {name: setting.value for name, setting in settings(config).items() if setting.hashed}


def hashes_of(config: Config, contents: dict[str, Any], data_hash: str, split_hash: str) -> Hashes:
    """`contents` stands for what the keys only point to, such as the bytes of a file of weights.

    A key at its neutral value is left out, so that adding a key does not move the runs that exist.
    """
    changed = {
        name: each.value for name, each in settings(config).items() if each.hashed and each.value != each.neutral
    }

    def before_scoring(values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if not name.startswith(_AFTER_TRAINING)}

    return Hashes(
        run=digest_of([changed, contents, data_hash, split_hash]),
        training=digest_of([before_scoring(changed), before_scoring(contents), data_hash, split_hash]),
    )
