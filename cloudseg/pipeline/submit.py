"""What follows training: scoring a run, and writing a checked submission from one run or a blend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cloudseg.config.schema import Config
from cloudseg.data import locate
from cloudseg.data.formats.images import SUFFIXES
from cloudseg.data.layout import discover
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.geometry import rle
from cloudseg.geometry.resize import show_size
from cloudseg.inference.load import code_of, segmenter_of
from cloudseg.pipeline.plan import Plan
from cloudseg.runs.choice import Choice, choose, choose_from, show_choice
from cloudseg.runs.ensemble import Ensemble
from cloudseg.runs.examples import draw_examples
from cloudseg.runs.full import keep_rule
from cloudseg.runs.run import Run
from cloudseg.runtime.hardware import memory_advice
from cloudseg.scoring.rule import Decision
from cloudseg.scoring.summary import show_summary, summarise
from cloudseg.submission.check import check
from cloudseg.submission.rows import SubmissionRows, encoded, is_placeholder
from cloudseg.system.console import progress, say
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, counted
from cloudseg.system.files import locked, remove_leftovers
from cloudseg.system.threads import few_cores, parallel_map


def score_run(run: Run, store: Store) -> None:
    """Fit the rule on a run's finished folds, and save its scores and the report's pictures."""
    ensemble = Ensemble([run])
    ensemble.scores.counts.save(run.counts_file)
    run.write_examples(draw_examples(ensemble, store))
    summary = summarise(ensemble.scores, run.config.metric, run.config.data.scoring_size)
    run.write_summary(summary | {"skipped": run.catalog.skipped})


def score_and_submit(plan: Plan, stores: Stores) -> None:
    """Score an arm's run and write its submission, unless those are up to date."""
    run = plan.run
    config = plan.config
    title = f"\n{plan.name + ': ' if plan.name else ''}"
    with locked(run.path / "run"):
        remove_leftovers(run.path)
        if run.is_full:
            origin = keep_rule(run).origin
            rule = f" Its rule is from {origin}." if origin else ""
            say(f"{title}fold=full holds nothing out, so it has no score.{rule}")
        else:
            if not run.scores_are_current:
                score_run(run, plan.store)
            say(title + show_summary(run.summary or {}, run.metric.name))
        if not config.predict.submit:
            return
        layout = stores.layout(config.data)
        if not layout.has_test_images:
            say("There are no test images, so there is no submission.")
            return
        test = stores(config, "test").catalog
        rows = SubmissionRows.of(layout.sample, config.data, test, run.catalog)
        wanted = digest_of(
            [test.digest, rows.header, rows.lines, *[config.data.dialect] * (config.data.dialect != rle.USUAL)]
        )
        if run.has_submission(wanted):
            say(f"Submission: {run.submission}")
        else:
            write_submission(choose([run]), [config], stores, run.submission)
            run.note_submission(wanted)


@dataclass(frozen=True)
class Request:
    """The arguments of `cloudseg submit`."""

    runs: Sequence[Path]
    out: Path
    presence: Sequence[Path] = ()
    fit_weights: bool = False
    data: Path | None = None
    cache: Path | None = None
    skip_bad: bool = False
    trust_code: bool = False


def submit(request: Request) -> None:
    """Print the out-of-fold score of a run or a blend, and then write its submission."""
    choice = choose_from(request.runs, request.presence, request.fit_weights, request.trust_code)
    configs = [_on_this_machine(run, request.data, request.cache) for run in choice.runs]
    for config in configs:
        config.data = replace(config.data, skip_bad=config.data.skip_bad or request.skip_bad)
    show_choice(choice)
    write_submission(choice, configs, Stores(), request.out)


def _on_this_machine(run: Run, root: Path | None, cache: Path | None) -> Config:
    """A run's configuration, less what was true only of the machine that trained it."""
    config = run.config
    data = config.data
    if root:
        data = replace(data, root=str(root), **locate.carried_to(root, data, ("images", "test_images", "sample")))
        if not data.source and root.is_dir() and not discover(data).has_test_images and _holds_images(root):
            data = replace(data, test_images=str(root.absolute()), pattern=None)
    elif data.root and not Path(data.root).exists():
        raise CloudsegError(f"{run.path} was trained on {data.root}, which is not here. Give --data ROOT.")
    kept_cache = config.cache.dir if config.cache.folder.exists() else None
    return replace(
        config,
        data=data,
        cache=replace(config.cache, dir=str(cache) if cache else kept_cache),
        trainer=config.trainer.on_any_machine(),
    )


def _holds_images(folder: Path) -> bool:
    return any(path.suffix.lower() in SUFFIXES for path in folder.iterdir())


def write_submission(choice: Choice, configs: Sequence[Config], stores: Stores, out: Path) -> None:
    """Predict the test images, write the file and check it. `configs` says where each run's test images are."""
    data = configs[0].data
    lead = choice.runs[0]
    trained = lead.catalog
    saved = choice.model
    saved = replace(saved, members=[replace(each, config=config) for each, config in zip(saved.members, configs)])
    tests = []
    for member in saved.members:
        with code_of(member, lead.trust_code):
            tests.append(stores(member.config, "test", member.reading))
    if any(test.ids != tests[0].ids for test in tests):
        raise CloudsegError("These runs were given different test images. Name one set with --data ROOT.")
    sample = stores.layout(data).sample
    rows = SubmissionRows.of(sample, data, tests[0].catalog, trained)
    images = rows.images

    with memory_advice(configs[0].trainer):
        segmenter = segmenter_of(saved, trust_code=lead.trust_code)
        evidence = segmenter.evidence([test.subset(images) for test in tests])
        masks = parallel_map(
            lambda each: encoded(saved.target, Decision(saved.rule, each), trained.order), evidence, few_cores()
        )
        rles = dict(zip(images, progress(masks, len(images), "Predicting")))
    count = rows.write(out, lambda image, label: rles[image][label], data.dialect)

    checked = "there is no sample to check it against"
    if sample and not is_placeholder(sample, data):
        check(out, sample, data.scoring_size, data)
        checked = f"checked against {sample.name}"
    filled = count - sum(image is None or not rles[image][label] for _, image, label in rows.lines)
    content = f"{counted(count, 'row')} at {show_size(data.scoring_size)} size, {filled:,} with a mask"
    say(f"Submission: {out} ({content}; {checked})")
