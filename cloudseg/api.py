"""`cloudseg.train`: the job, from Python."""

import os
import signal

from cloudseg import pipeline
from cloudseg.data.sources.advice import tried_advice
from cloudseg.runs.run import Run


@tried_advice()
def train(*overrides: str, resume: str | os.PathLike[str] | Run | None = None) -> Run:
    """Prepare, train, score and submit, as `cloudseg train` does with these overrides.

    If `trainer.max_minutes` runs out, the run has a score and a model from the steps that there were, and can go on.

    Args:
        overrides: settings as on the command line, such as "experiment=instant" and "data.root=FOLDER".
        resume: a run to go on with, from its own settings. The overrides may then only be paths, hardware and the like.
    """
    outcome = pipeline.train(overrides, resume=resume.path if isinstance(resume, Run) else resume)
    if outcome.signal:
        signal.raise_signal(outcome.signal)  # The work is saved; now let the signal do what it would have done.
    return outcome.runs[0]
