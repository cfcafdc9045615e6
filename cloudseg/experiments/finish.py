"""What follows an arm's training: its score, its decision rule and its submission."""

from cloudseg.blending.choice import choose
from cloudseg.blending.ensemble import Ensemble
from cloudseg.comparison.examples import draw_examples
from cloudseg.config.schema import Config
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.experiments.plan import Plan
from cloudseg.geometry import rle
from cloudseg.inference.submitting import write_submission
from cloudseg.runs.run import Run
from cloudseg.scoring.summary import show_summary
from cloudseg.submission.rows import SubmissionRows
from cloudseg.system.console import say
from cloudseg.system.digests import digest_of
from cloudseg.system.files import locked, remove_leftovers


def score_and_submit(plan: Plan, stores: Stores) -> None:
    """Score an arm's run and write its submission, unless those are up to date."""
    run = plan.run
    title = f"\n{plan.name + ': ' if plan.name else ''}"
    with locked(run.path / "run"):
        remove_leftovers(run.path)
        say(title + _settle_rule(run, plan.data.own))
        if plan.config.predict.submit:
            _submit(run, plan.config, stores)


def _settle_rule(run: Run, store: Store) -> str:
    """Fit a run's rule on its finished folds, or keep the one that it borrows. Returns what to say of its score."""
    if kept := run.kept_rule:
        run.folder.keep_rule(kept)
        origin = f" Its rule is from {kept.origin}." if kept.origin else ""
        return f"fold=full holds nothing out, so it has no score.{origin}"
    ensemble = Ensemble([run])
    if not ensemble.is_scored:
        run.folder.write_scores(ensemble.scores.counts, draw_examples(ensemble, store), ensemble.summary)
    return show_summary(ensemble.summary, run.metric.name)


def _submit(run: Run, config: Config, stores: Stores) -> None:
    layout = stores.layout(config.data)
    if not layout.has_test_images:
        say("There are no test images, so there is no submission.")
        return
    test = stores(config, "test").catalog
    rows = SubmissionRows.of(layout.sample, config.data, test, run.catalog)
    inputs: list[object] = [test.digest, rows.header, rows.lines]
    if config.data.dialect != rle.USUAL:
        inputs.append(config.data.dialect)
    if config.data.target.keeps_objects:  # A file without this mark may have the objects of a class in one row.
        inputs.append("a row for each object")
    wanted = digest_of(inputs)
    if run.folder.has_submission(wanted):
        say(f"Submission: {run.submission}")
    else:
        write_submission(choose([run]), [config], stores, run.submission)
        run.folder.note_submission(wanted)
