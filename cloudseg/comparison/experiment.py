"""A run's experiment as tables show it: every setting and hash that shapes its result, by name."""

from dataclasses import replace
from typing import Any

from cloudseg.added.names import added_data
from cloudseg.config.hashing import hashed_settings
from cloudseg.config.overrides import in_short
from cloudseg.runs.run import Run


def experiment_of(run: Run) -> dict[str, Any]:
    """Added data is in a form that `name_added_data` turns into text, once all the runs are known."""
    # This tells apart two runs that hold out the same images, and have other ones to train on.
    images = {"images": run.identity.data_hash[:6]}
    names = run.config.trainer.exclude
    shortened = {"trainer.exclude": in_short(names)} if names else {}
    return (
        hashed_settings(run.config)
        | shortened
        | replace(run.identity.contents, full=False, spacing=None).to_dict()
        | added_data(run)
        | images
    )
