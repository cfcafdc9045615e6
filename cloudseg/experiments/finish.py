"""What follows an arm's training: its score, its decision rule and its submission."""

from pathlib import Path
from tempfile import TemporaryDirectory

from cloudseg.blending.choice import choose
from cloudseg.blending.ensemble import Ensemble
from cloudseg.comparison.examples import draw_examples
from cloudseg.config.schema import Config
from cloudseg.data.formats.rle_forms import form_of
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.experiments.plan import Plan
from cloudseg.geometry import rle
from cloudseg.inference.submitting import write_submission
from cloudseg.models.weights import save_model
from cloudseg.runs.run import Run
from cloudseg.runs.saved import FoldWeights, SavedMember, SavedModel
from cloudseg.scoring.rule import Rule
from cloudseg.scoring.score_table import show_scores
from cloudseg.submission.rows import SubmissionRows, title_for, write_header_alone
from cloudseg.system.console import say
from cloudseg.system.digests import digest_of
from cloudseg.system.files import locked, remove_leftovers
from cloudseg.training import checkpoint
from cloudseg.training.state import result_in

_OF_THE_STRETCH = (
    "\nThis score and the rule are from before the final stretch. The model that predicts has since trained on the "
    "held-out images too, so only other images can score it."
)


def score_and_submit(plan: Plan, stores: Stores) -> None:
    """Score an arm's run and write its submission, unless those are up to date."""
    run = plan.run
    title = f"\n{plan.name + ': ' if plan.name else ''}"
    with locked(run.path / "run"):
        remove_leftovers(run.path)
        say(title + _settle_rule(run, plan.data.own))
        if plan.config.predict.submit:
            _submit(run, plan.config, stores)


def submit_what_there_is(plan: Plan, stores: Stores) -> None:
    """After the time limit: write a submission from an arm's finished folds, or else from its latest checkpoint."""
    run, config = plan.run, plan.config
    if not (config.predict.submit and stores.layout(config.data).has_test_images):
        return
    if run.folder.finished:
        score_and_submit(plan, stores)
        return
    fold = plan.pending[0]
    if not (saved := checkpoint.load(run.folder.fold(fold))):
        return
    say(
        f"No fold is finished, so the test images are predicted from the checkpoint of fold {fold}, with nothing tuned."
    )
    with locked(run.path / "run"), TemporaryDirectory() as folder:
        weights = FoldWeights(Path(folder, "model.safetensors"), run.folder.stored_weights(fold))
        save_model(weights.trained, result_in(saved[1]))
        rule = Rule.plain(len(run.catalog.classes), run.folder.family)
        model = SavedModel.of(
            run.catalog, [SavedMember.with_weights(run.folder, [weights])], rule, run.metric.by_objects
        )
        write_submission(model, run, [config], stores, run.submission, run.folder.predictions)


def _settle_rule(run: Run, store: Store) -> str:
    """Fit a run's rule on its finished folds, or keep the one that it borrows. Returns what to say of its score."""
    if kept := run.kept_rule:
        run.folder.keep_rule(kept)
        origin = f" Its rule is from {kept.origin}." if kept.origin else ""
        return f"fold=full holds nothing out, so it has no score.{origin}"
    ensemble = Ensemble([run])
    if not ensemble.is_scored:
        run.folder.write_scores(ensemble.scores.counts, draw_examples(ensemble, store), ensemble.summary)
    stretch = _OF_THE_STRETCH if run.identity.contents.stretch else ""
    return show_scores(ensemble.summary, ensemble.scores, run.config.data.validation) + stretch


def _submit(run: Run, config: Config, stores: Stores) -> None:
    layout = stores.layout(config.data)
    if not layout.has_test_images:
        if not write_header_alone(layout.sample, config.data, run.submission):
            say(f"There are no test images{', so there is no submission' if layout.sample else ' to predict'}.")
        return
    test = stores(config, "test").catalog
    rows = SubmissionRows.of(layout.sample, config.data, test, run.catalog)
    inputs: list[object] = [test.digest, rows.header, rows.lines]
    if config.data.dialect != rle.USUAL:
        inputs.append(config.data.dialect)
    if form_of(config.data).lists_objects:
        inputs.append(config.data.rle_form)
    if config.data.target.keeps_objects:  # A file without this mark may have the objects of a class in one row.
        inputs.append("a row for each object")
    if config.data.order_or(run.catalog.order) != run.catalog.order:
        inputs.append(config.data.order)
    wanted = digest_of(inputs)
    if run.folder.has_submission(wanted):
        say(f"{title_for(layout.sample, config.data)}: {run.submission}")
    else:
        write_submission(choose([run]).model, run, [config], stores, run.submission, run.folder.predictions)
        run.folder.note_submission(wanted)
