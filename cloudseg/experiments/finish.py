"""What follows an arm's training: its score, its decision rule and its submission."""

from contextlib import nullcontext

from cloudseg.blending.choice import choose
from cloudseg.blending.ensemble import Ensemble
from cloudseg.comparison.examples import draw_examples
from cloudseg.config.schema import Config
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.experiments.arm import Arm
from cloudseg.experiments.final_score import scored_as_predicted
from cloudseg.inference.submitting import write_submission
from cloudseg.runs.outputs import in_place_of_ours
from cloudseg.runs.run import Run
from cloudseg.scoring.score_table import show_scores
from cloudseg.submission.rows import SubmissionRows, title_for, write_header_alone
from cloudseg.system.console import say
from cloudseg.system.digests import digest_of
from cloudseg.system.files import locked, remove_leftovers

_OF_THE_STRETCH = (
    "\nThis score and the rule are from before the final stretch. The model that predicts has since trained on the "
    "held-out images too, so only other images can score it."
)


def score_and_submit(arm: Arm, stores: Stores) -> None:
    """Score an arm's run and write its submission, unless those are up to date."""
    run = arm.run
    title = f"\n{arm.name + ': ' if arm.name else ''}"
    with locked(run.path / "run"):
        remove_leftovers(run.path)
        say(title + _settle_rule(run, arm.data.own))
        if arm.config.predict.submit:
            _submit(run, arm.config, stores)


def _settle_rule(run: Run, store: Store) -> str:
    """Fit a run's rule on its finished folds, or keep the one that it borrows. Returns what to say of its score."""
    if kept := run.kept_rule:
        run.folder.keep_rule(kept)
        origin = f" Its rule is from {kept.origin}." if kept.origin else ""
        return f"fold=full holds nothing out, so it has no score.{origin} {' '.join(run.caveats)}".strip()
    ensemble = Ensemble([run])
    if not ensemble.is_scored:
        run.folder.write_scores(ensemble.scores.counts, draw_examples(ensemble, store), ensemble.summary)
    stretch = _OF_THE_STRETCH if run.folder.has_stretched else ""
    return show_scores(ensemble.summary, ensemble.scores, run.config.data.validation, run.caveats) + stretch


def _submit(run: Run, config: Config, stores: Stores) -> None:
    layout = stores.layout(config.data)
    if not layout.has_test_images:
        with in_place_of_ours(run.submission) if layout.sample else nullcontext():
            has_header = write_header_alone(layout.sample, config.data, run.submission)
        if not has_header:
            say(f"There are no test images{', so there is no submission' if layout.sample else ' to predict'}.")
        return
    test = stores(config, "test").catalog
    rows = SubmissionRows.of(layout.sample, config.data, test, run.catalog)
    data = config.data
    wanted = digest_of(
        [
            config.predict.any_values,
            run.folder.cuts,
            test.digest,
            rows.header,
            rows.lines,
            data.dialect,
            data.rle_form,
            data.order_or(run.catalog.order),
        ]
    )
    if run.folder.has_submission(wanted):
        say(f"{title_for(layout.sample, config.data)}: {run.submission}")
    else:
        with scored_as_predicted(run, config, stores) as watch, in_place_of_ours(run.submission):
            model = choose([run]).model.as_asked(any_values=config.predict.any_values)
            write_submission(model, run, [config], stores, run.submission, run.folder.predictions, watch)
        run.folder.note_submission(wanted)
