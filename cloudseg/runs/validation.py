"""A run's validation: whose out-of-fold predictions say how good it is, and so where its decision rule is from."""

import shlex
from contextlib import suppress
from dataclasses import dataclass

from cloudseg.runs.folder import RunFolder
from cloudseg.runs.records import KeptRule
from cloudseg.runs.siblings import same_experiment
from cloudseg.system.errors import CloudsegError, counted, warn


@dataclass(frozen=True)
class HeldOut:
    """The run's own folds hold images out. Its rule is fitted on their predictions."""

    source: RunFolder
    """The run whose out-of-fold predictions count, which is the run itself."""


@dataclass(frozen=True)
class Borrowed:
    """The run is of `fold=full`, and the same experiment has been scored on folds beside it."""

    source: RunFolder
    """The cross-validated run."""

    def rule(self, kept: KeptRule) -> KeptRule:
        """The cross-validated run's rule. `kept` is the one that the run has so far."""
        summary = self.source.summary
        assert summary
        origin = f"{self.source.path.name} ({counted(len(summary.folds), 'fold')})"
        return kept._replace(rule=summary.rule, origin=origin)


@dataclass(frozen=True)
class NotValidated:
    """The run is of `fold=full`, and has no cross-validated run beside it."""

    run: RunFolder
    source: None = None

    def rule(self, kept: KeptRule) -> KeptRule:
        """The rule that the run has so far, with a warning if that was never fitted."""
        if not kept.origin:
            path = self.run.path
            plain = self.run.family.plain_words
            warn(
                f"{path} has no fitted rule, so it uses {plain}, which can cost much of the score. Run the same "
                f"command with fold=all and {shlex.quote(f'output={path.parent}')}, and then with fold=full again."
            )
        return kept


Validation = HeldOut | Borrowed | NotValidated


def validation_of(run: RunFolder) -> Validation:
    if not run.identity.contents.full:
        return HeldOut(run)
    for other in sorted(same_experiment(run), key=lambda each: each.identity.split_hash != run.identity.split_hash):
        with suppress(CloudsegError):
            if other.summary:
                return Borrowed(other)
    return NotValidated(run)
