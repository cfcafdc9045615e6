"""How `cloudseg train` ends: with each run's report, and for a lone run the command that most likely helps next."""

from collections.abc import Sequence

from cloudseg.comparison.advice import Advice, next_step, to_predict
from cloudseg.comparison.errors import Errors
from cloudseg.comparison.pixels import from_store
from cloudseg.config.schema import Config
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.runs.run import Run
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, warn


def conclude(run: Run, config: Config, stores: Stores, is_alone: bool, typed: Sequence[str] | None) -> None:
    """An arm of a sweep gets its report only on request. Given the `typed` overrides, a next step is advised."""
    wants_report = is_alone if config.report is None else config.report
    if not (wants_report or typed is not None):
        return
    if not run.holds_out:
        _advise(None if typed is None else to_predict(run, "To use the model:"))
        return
    errors = Errors.of(run)
    advice = None if typed is None else next_step(errors, typed)
    if wants_report:
        report_on(errors, stores(config), advice)
    _advise(advice)


def report_on(errors: Errors, store: Store, advice: Advice | None) -> None:
    from cloudseg.comparison.report import write_run_report

    try:
        write_run_report(errors, from_store(store), errors.run.folder.report, advice=advice)
    except CloudsegError as error:  # The model and its score are saved, and stand.
        warn(f"No report was written. {error}")
    else:
        say(f"Report: {errors.run.folder.report}")


def _advise(advice: Advice | None) -> None:
    if advice:
        say(f"\n{advice.reason}\n  {advice.command}")
